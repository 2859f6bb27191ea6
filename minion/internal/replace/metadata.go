package replace

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	aclAttribute        = "system.posix_acl_access"
	capabilityAttribute = "security.capability"
	// maxAttribute is the most that Linux allows for a value, and for a file's list of names.
	maxAttribute = 64 << 10
)

// metadata is all that a file has beside its content and its times.
type metadata struct {
	mode     uint32
	uid, gid int // Or -1, to leave it as it comes.
	// attributes are the extended ones, among which are the ACL and the SELinux label.
	// It is nil for a new file, which keeps what its folder gives it.
	attributes map[string][]byte
	flags      uint32 // Those of chattr(1).
	// names is the number of its hard links, or 0 if the path is not itself a file.
	names uint64
}

// readMetadata returns the metadata of the file at a path, or that of a new file if there is none.
func readMetadata(path string) (metadata, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ELOOP):
		return metadata{mode: 0o644, uid: -1, gid: -1}, nil
	case err != nil:
		return metadata{}, fmt.Errorf("%s: %w", path, err)
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return metadata{}, fmt.Errorf("%s is not a plain file; name another", path)
	}
	//nolint:unconvert // They are narrower on some platforms.
	m := metadata{mode: uint32(stat.Mode) & 0o7777, uid: int(stat.Uid), gid: int(stat.Gid), names: uint64(stat.Nlink)}
	m.attributes, err = readAttributes(
		func(names []byte) (int, error) { return unix.Listxattr(path, names) },
		func(name string, value []byte) (int, error) { return unix.Getxattr(path, name, value) })
	if err != nil {
		return m, fmt.Errorf("cannot read the attributes of %s, so they could not be kept: %w", path, err)
	}
	if isLink(path) { // Whoever made the link must not be able to choose the new file's privileges.
		m.names = 0
		m.dropPrivileges()
		return m, nil
	}
	m.flags, err = readFlags(path)
	return m, err
}

func readAttributes(list func([]byte) (int, error), get func(string, []byte) (int, error)) (map[string][]byte, error) {
	attributes := map[string][]byte{}
	buffer := make([]byte, maxAttribute)
	size, err := list(buffer)
	if errors.Is(err, errors.ErrUnsupported) {
		return attributes, nil
	}
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		// These two are signatures of the old content.
		if name == "" || name == "security.ima" || name == "security.evm" {
			continue
		}
		size, err := get(name, buffer)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		attributes[name] = bytes.Clone(buffer[:size])
	}
	return attributes, nil
}

func (m *metadata) dropPrivileges() {
	m.mode &^= unix.S_ISUID | unix.S_ISGID
	delete(m.attributes, capabilityAttribute)
}

// with returns the metadata as chown(1) and then chmod(1) would leave it.
func (m metadata) with(options Options) metadata {
	uid, gid := m.uid, m.gid
	if options.UID != nil {
		m.uid = int(*options.UID)
	}
	if options.GID != nil {
		m.gid = int(*options.GID)
	}
	if m.uid != uid || m.gid != gid {
		m.dropPrivileges()
	}
	if options.Mode != nil {
		m.mode = *options.Mode
	}
	return m
}

// apply changes only what differs, since a user may write a file that is not theirs to change otherwise.
// The order matters: a new owner takes away privileges, and a new ACL changes the mode.
func (m metadata) apply(file *os.File) error {
	fd := int(file.Fd())
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if m.uid >= 0 && m.uid != int(stat.Uid) || m.gid >= 0 && m.gid != int(stat.Gid) {
		if err := unix.Fchown(fd, m.uid, m.gid); err != nil {
			return fmt.Errorf("cannot set the owner: %w; only a minion that runs as root can give a file away", err)
		}
	}
	if err := m.applyAttributes(fd); err != nil {
		return err
	}
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if m.mode != uint32(stat.Mode)&0o7777 { //nolint:unconvert // It is narrower on macOS.
		if err := unix.Fchmod(fd, m.mode); err != nil {
			return fmt.Errorf("cannot set the mode: %w", err)
		}
	}
	return nil
}

func (m metadata) applyAttributes(fd int) error {
	if m.attributes == nil {
		return nil
	}
	present, err := readAttributes(
		func(names []byte) (int, error) { return unix.Flistxattr(fd, names) },
		func(name string, value []byte) (int, error) { return unix.Fgetxattr(fd, name, value) })
	if err != nil {
		return err
	}
	// A copy gets the folder's default ACL, which may allow more than the file did.
	if present[aclAttribute] != nil && m.attributes[aclAttribute] == nil {
		if err := unix.Fremovexattr(fd, aclAttribute); err != nil {
			return fmt.Errorf("cannot remove the folder's default ACL: %w", err)
		}
	}
	for name, value := range m.attributes {
		if old, has := present[name]; has && bytes.Equal(old, value) {
			continue
		}
		if err := unix.Fsetxattr(fd, name, value, 0); err != nil {
			return fmt.Errorf("cannot keep the attribute %s: %w", name, err)
		}
	}
	return nil
}
