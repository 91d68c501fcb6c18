// Package disk cleans a disk, installs an image on it, and reads the stamp that either leaves. It runs on Linux.
// It writes what it is given: choosing the disk is up to the caller.
//
// An installed disk is laid out so that the image's last partition can grow into the gap:
//
//	| image | gap | config partition, 32 MiB | stamp ... backup GPT |
package disk

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hostlab/cluster-api-provider-hostlab/internal/agent/protocol"
)

const (
	mebibyte   = protocol.ChunkSize
	configSize = 32 * mebibyte
	stampSize  = 4096
	// stampPrefix begins the stamps of all releases.
	stampPrefix = "hostlab stamp "
	stampMagic  = stampPrefix + "1\n"
	// zeroStep is how much is zeroed between looks at the context.
	zeroStep = 256 * mebibyte
)

// ErrLaterStamp means that a disk has a stamp whose version or action this release does not know.
var ErrLaterStamp = errors.New("the disk was stamped by a later release")

// Progress is told of a phase, and of how many of its bytes are done.
type Progress func(phase string, done, total int64)

// Device is an open disk, or a file that stands for one.
type Device struct {
	file         *os.File
	size, sector int64
	// buffer is aligned as direct I/O needs it.
	buffer []byte
}

// Open takes os.O_RDONLY or os.O_RDWR. A block device is read past the kernel's cache,
// and is not opened for writing while it is mounted or part of another.
func Open(path string, flag int, sectorSize int64) (*Device, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode()&os.ModeDevice != 0 {
		if flag == os.O_RDWR {
			flag |= os.O_EXCL
		}
		flag |= unix.O_DIRECT
	}
	d := &Device{sector: sectorSize}
	if d.file, err = os.OpenFile(path, flag, 0); err != nil {
		return nil, err
	}
	if d.size, err = d.file.Seek(0, io.SeekEnd); err == nil && (d.size <= protocol.Reserve || sectorSize < 512 || sectorSize > stampSize) {
		err = fmt.Errorf("%d bytes in sectors of %d are no usable disk", d.size, sectorSize)
	}
	if err == nil {
		d.buffer, err = unix.Mmap(-1, 0, mebibyte, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), d.file.Close())
	}
	return d, nil
}

// Close ends the use of the device.
func (d *Device) Close() error { return errors.Join(unix.Munmap(d.buffer), d.file.Close()) }

// stampAt is the start of the last whole MiB. Later releases must find stamps there.
func (d *Device) stampAt() int64  { return d.size/mebibyte*mebibyte - mebibyte }
func (d *Device) configAt() int64 { return d.stampAt() - configSize }

// Stamp returns the zero value if the disk has none.
func (d *Device) Stamp() (stamp protocol.Stamp, err error) {
	block, err := d.read(d.stampAt(), stampSize)
	if err != nil {
		return stamp, err
	}
	if !bytes.HasPrefix(block, []byte(stampPrefix)) {
		return stamp, nil
	}
	text, known := bytes.CutPrefix(bytes.TrimRight(block, "\x00"), []byte(stampMagic))
	if !known {
		return stamp, ErrLaterStamp
	}
	if err := json.Unmarshal(text, &stamp); err != nil {
		return protocol.Stamp{}, fmt.Errorf("decode the stamp: %w", err)
	}
	if !slices.Contains([]protocol.Action{protocol.CleanMetadata, protocol.CleanFull, protocol.Install}, stamp.Action) {
		return protocol.Stamp{}, ErrLaterStamp
	}
	if stamp.Action != protocol.Install {
		head, err := d.read(0, mebibyte)
		if err != nil {
			return protocol.Stamp{}, err
		}
		stamp.Used = !protocol.IsZero(head)
	}
	return stamp, nil
}

func (d *Device) writeStamp(stamp protocol.Stamp) error {
	text, err := json.Marshal(stamp)
	if err != nil {
		return err
	}
	block := make([]byte, stampSize)
	copy(block, stampMagic+string(text))
	return d.commit(d.stampAt(), block)
}

// read returns at most a MiB, which is valid until the next use of the device.
func (d *Device) read(offset, length int64) ([]byte, error) {
	_, err := d.file.ReadAt(d.buffer[:length], offset)
	return d.buffer[:length], err
}

// commit writes whole sectors, waits until the disk has them, and reads them back.
func (d *Device) commit(offset int64, data []byte) error {
	for part := range slices.Chunk(data, mebibyte) {
		if _, err := d.file.WriteAt(d.buffer[:copy(d.buffer, part)], offset); err != nil {
			return err
		}
		if err := d.file.Sync(); err != nil {
			return err
		}
		found, err := d.read(offset, int64(len(part)))
		if err != nil {
			return err
		}
		if !bytes.Equal(found, part) {
			return mismatch(offset)
		}
		offset += int64(len(part))
	}
	return nil
}

func mismatch(offset int64) error {
	return fmt.Errorf("verify the MiB at byte %d: it does not read back as it was sent; check the disk and the network", offset)
}

// zero has the disk make a range read as zeros, and writes them if it cannot.
func (d *Device) zero(ctx context.Context, from, to int64) error {
	for ; from < to; from += zeroStep {
		if err := ctx.Err(); err != nil {
			return err
		}
		end := min(from+zeroStep, to)
		if unix.Fallocate(int(d.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, from, end-from) == nil {
			continue
		}
		clear(d.buffer)
		for at := from; at < end; at += mebibyte {
			if _, err := d.file.WriteAt(d.buffer[:min(mebibyte, end-at)], at); err != nil {
				return err
			}
		}
	}
	return nil
}

// erase zeroes a range, waits until the disk has done so, and reads it back.
func (d *Device) erase(ctx context.Context, from, to int64) error {
	if err := errors.Join(d.zero(ctx, from, to), d.file.Sync()); err != nil {
		return err
	}
	for ; from < to; from += mebibyte {
		found, err := d.read(from, min(mebibyte, to-from))
		if err != nil {
			return err
		}
		if !protocol.IsZero(found) {
			return mismatch(from)
		}
	}
	return nil
}
