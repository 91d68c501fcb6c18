package iso

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
)

const (
	rootFSFile = "images/pxeboot/rootfs.img"

	// RootFSArg has CoreOS download its root file system from the URL after it. Embed then drops
	// the ISO's own coreos.liveiso argument, with which CoreOS would wait for a CD all the same.
	RootFSArg = "coreos.live.rootfs_url="
)

var liveISOArg = regexp.MustCompile(`(^|\s+)coreos\.liveiso=\S*`)

// IsRootFSArg reports whether a kernel argument says where the root file system is.
func IsRootFSArg(arg string) bool { return strings.Contains(" "+arg, " "+RootFSArg) }

// Section is a run of bytes in an image.
type Section struct {
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
}

// RootFS returns where base, an ISO of size bytes, has CoreOS's root file system. The Section is
// empty for an ISO with none: a minimal one, which names its own URL, or one that is not CoreOS.
func RootFS(base io.ReaderAt, size int64) (Section, error) {
	v, err := openVolume(base, size)
	var file extent
	if err == nil {
		file, err = v.find(rootFSFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Section{}, nil
	}
	if _, within := (extent{0, size}).slice(file.offset, file.size); err == nil && !within {
		err = damaged("its root file system lies past its end")
	}
	if err != nil {
		return Section{}, fmt.Errorf("read ISO: %w", err)
	}
	return Section{file.offset, file.size}, nil
}
