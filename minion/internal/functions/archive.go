package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/minion/internal/archive"
	"github.com/brine/brine/minion/internal/managed"
)

func init() {
	defineTestable("archive.extracted", "Extract a tar, tar.gz, tar.zst or zip, and return what differed.", extracted)
}

type extractedArgs struct {
	pathArgs
	Source          string `arg:"source,keyword"`
	SourceHash      string `arg:"source_hash,keyword"`
	StripComponents int    `arg:"strip_components,keyword"`
	MaxSize         string `arg:"max_size,keyword"`
	ownerArgs
	FollowSymlinks *bool `arg:"follow_symlinks,keyword"`
}

// parseSize reads bytes, or a number with a unit.
func parseSize(name, text string) (int64, error) {
	const pastAnyDisk = 1 << 50
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > pastAnyDisk {
		return 0, fmt.Errorf("%s: %.40q is not a size; write one like 500MB or 2GiB", name, text)
	}
	return int64(size), nil
}

func (args extractedArgs) setSource(o *managed.Order) error {
	o.Label = args.Source
	o.SHA256 = strings.ToLower(strings.TrimPrefix(strings.TrimPrefix(args.SourceHash, "sha256="), "sha256:"))
	address, err := url.Parse(args.Source)
	isURL := err == nil && (address.Scheme == "https" || address.Scheme == "http")
	switch {
	case args.Source == "":
		return errors.New("source is missing; give a file, or a URL with source_hash")
	case (isURL || o.SHA256 != "") && !batch.IsDigest(o.SHA256):
		return errors.New("source_hash: it is missing, or is no SHA-256; give the 64 digits that sha256sum prints")
	case isURL:
		o.URL = args.Source
		o.Label = address.Scheme + "://" + address.Host + address.Path
		return nil
	case o.Source == "":
		return noFile(args.Source)
	default:
		return nil
	}
}

func extracted(ctx context.Context, env Env, args extractedArgs) (Result, error) {
	o := managed.Order{Action: managed.Extract, Path: args.Name, MakeDirs: true, Follow: args.FollowSymlinks}
	return env.manage(ctx, o, func(o *managed.Order) error {
		if args.StripComponents < 0 {
			return errors.New("strip_components: it cannot be negative; leave it out")
		}
		size, err := parseSize("max_size", cmp.Or(args.MaxSize, "4GiB"))
		o.Archive = archive.Options{Strip: args.StripComponents, MaxSize: size}
		return cmp.Or(args.checkPath(), err, args.setSource(o), modeArgs{ownerArgs: args.ownerArgs}.setOptions(ctx, o))
	})
}
