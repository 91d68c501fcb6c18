package iso

import (
	"fmt"
	"io"
)

// Patch replaces the bytes of an image from Offset on.
type Patch struct {
	Offset int64  `json:"offset"`
	Data   []byte `json:"data"`
}

// End is the offset of the first byte after the patch.
func (p Patch) End() int64 { return p.Offset + int64(len(p.Data)) }

// Overlay is all that sets one machine's image apart from the base: patches in
// rising order that do not overlap. It holds bootstrap data, so it is secret.
type Overlay []Patch

// Validate checks that the patches are in order, apart, and within an image of the given size.
func (o Overlay) Validate(size int64) error {
	var end int64
	for _, p := range o {
		if p.Offset < end {
			return fmt.Errorf("the patch at byte %d starts before byte %d", p.Offset, end)
		}
		if p.Offset > size-int64(len(p.Data)) {
			return fmt.Errorf("the patch at byte %d ends past the image's %d bytes", p.Offset, size)
		}
		end = p.End()
	}
	return nil
}

// Over returns the image that results from laying o over base.
func (o Overlay) Over(base io.ReaderAt) io.ReaderAt { return patched{base, o} }

type patched struct {
	base    io.ReaderAt
	overlay Overlay
}

func (r patched) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := r.base.ReadAt(buf, offset)
	for _, p := range r.overlay {
		if from, to := max(offset, p.Offset), min(offset+int64(n), p.End()); from < to {
			copy(buf[from-offset:to-offset], p.Data[from-p.Offset:])
		}
	}
	return n, err
}
