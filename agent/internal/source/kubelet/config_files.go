package kubelet

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/plimsoll-io/plimsoll/stats"
)

// This file reads the kubelet's config file and drop-ins. config.go parses and merges them.

// files reads what a kubelet process sees, which differs from the host when it runs in a container.
type files struct {
	view stats.Host
	cwd  string
}

func (f files) absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join("/", f.cwd, name)
}

func (f files) read(name string) ([]byte, error) {
	resolved, err := f.view.Resolve(f.absolute(name))
	if err != nil {
		return nil, err
	}
	file, err := os.Open(f.view.Path(resolved))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if len(data) > maxConfigBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxConfigBytes)
	}
	return data, err
}

func (f files) settings(name string) (settings, error) {
	var s settings
	data, err := f.read(name)
	if err == nil {
		s, err = parseSettings(data)
	}
	if err != nil {
		return settings{}, fmt.Errorf("read the kubelet's config %q: %w", name, err)
	}
	return s, nil
}

// dropIns lists the .conf files under dir in the order in which the kubelet applies them.
func (f files) dropIns(dir string) ([]string, error) {
	resolved, err := f.view.Resolve(f.absolute(dir))
	if err != nil {
		return nil, err
	}
	var names []string
	top := f.view.Path(resolved)
	err = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(name, ".conf") {
			names = append(names, path.Join(resolved, strings.TrimPrefix(name, top)))
		}
		return err
	})
	return names, err
}

// readSettings follows the kubelet: the config file, then the drop-ins, then the flags. On an error
// it still returns what it could read.
func readSettings(view files, f flags) (settings, error) {
	var s settings
	var problem error
	// The default thresholds come with the config file: a kubelet that has none has no defaults.
	if name := f.last("config"); name != "" {
		s, problem = view.settings(name)
		if s.EvictionHard == nil || s.MergeDefaultEvictionSettings {
			own := s.EvictionHard
			s.EvictionHard = defaultHard()
			maps.Copy(s.EvictionHard, own)
		}
	}
	if dir := f.last("config-dir"); dir != "" {
		names, err := view.dropIns(dir)
		if err != nil {
			problem = errors.Join(problem, fmt.Errorf("list the kubelet's drop-ins: %w", err))
		}
		for _, name := range names {
			dropIn, err := view.settings(name)
			problem = errors.Join(problem, err)
			s.merge(dropIn)
		}
	}
	s.override(f)
	return s, problem
}
