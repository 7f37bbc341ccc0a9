package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// entry is a file or folder. Its name is how the user knows it, and its path is where it is read.
type entry struct{ name, path string }

// tree finds the files under a folder, through links too.
type tree struct {
	// watch is told of each folder and linked file before it is read, so that no change falls in between.
	watch func(path string) error
	files []entry
	// forbidden has the error of each link that may not be followed, or whose folder may not be listed, by its name.
	forbidden map[string]error
	// links has what each link led to, or nil for nothing. The root counts, since a link may be on the way to it.
	links map[string]os.FileInfo
	// listed has the folders that were entered, by their paths without links. waiting has the links to folders.
	listed  map[string]bool
	waiting []entry
}

// walk enters each folder once. Linked ones come last, so that a folder which has a name of its own goes by that.
func walk(root string, watch func(path string) error) (*tree, error) {
	t := &tree{watch: watch, links: map[string]os.FileInfo{}, listed: map[string]bool{}, forbidden: map[string]error{}}
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	t.links[root] = info
	if !info.IsDir() {
		t.files = []entry{{root, root}}
		return t, nil
	}
	rootPath, err := withoutLinks(root)
	if err == nil {
		err = t.list(entry{root, rootPath})
	}
	for i := 0; err == nil && i < len(t.waiting); i++ {
		link := t.waiting[i]
		target, unusable := withoutLinks(link.path)
		// A link to a folder above is a loop, and would also bring in all that lies beside the root.
		if unusable == nil && !holds(target, rootPath) && !holds(target, link.path) {
			unusable = t.list(entry{link.name, target})
		}
		if errors.Is(unusable, os.ErrPermission) {
			t.forbid(link, unusable)
		} else {
			err = unusable
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", root, err)
	}
	slices.SortFunc(t.files, func(a, b entry) int {
		return slices.Compare(strings.Split(a.name, string(filepath.Separator)), strings.Split(b.name, string(filepath.Separator)))
	})
	return t, nil
}

// list passes over hidden names, which are editors' and mounts' own business.
func (t *tree) list(folder entry) error {
	if t.listed[folder.path] {
		return nil
	}
	t.listed[folder.path] = true
	if err := t.watch(folder.path); err != nil {
		return err
	}
	children, err := os.ReadDir(folder.path)
	if err != nil {
		return err
	}
	for _, child := range children {
		e := entry{filepath.Join(folder.name, child.Name()), filepath.Join(folder.path, child.Name())}
		switch {
		case strings.HasPrefix(child.Name(), "."):
		case child.IsDir():
			if err := t.list(e); err != nil {
				return err
			}
		case child.Type() == os.ModeSymlink:
			t.addLink(e)
		case child.Type().IsRegular() && hasObjects(e.name): // Opening a pipe could wait for ever.
			t.files = append(t.files, e)
		}
	}
	return nil
}

func (t *tree) addLink(link entry) {
	target, err := os.Stat(link.path)
	t.links[link.path] = target
	switch {
	case errors.Is(err, os.ErrPermission):
		t.forbid(link, err)
	case target != nil && target.IsDir():
		t.waiting = append(t.waiting, link)
	case hasObjects(link.name) && (target == nil || target.Mode().IsRegular()):
		_ = t.watch(link.path) // If it leads nowhere, reading it says so.
		t.files = append(t.files, link)
	}
}

// forbid has a link reported as a file that cannot be read, while the rest is served.
func (t *tree) forbid(link entry, cause error) {
	t.forbidden[link.name] = cause
	t.files = append(t.files, link)
}

// read returns the text of one of the files.
func (t *tree) read(file entry) ([]byte, error) {
	if err := t.forbidden[file.name]; err != nil {
		return nil, err
	}
	return readFile(file.path)
}

// hides reports whether a file lies behind a forbidden link, so that it may exist though it was not found.
func (t *tree) hides(name string) bool {
	for link := range t.forbidden {
		if holds(link, name) {
			return true
		}
	}
	return false
}

// repointed reports whether a link leads elsewhere now. No watch hears of a change to a link or folder on the way.
func (t *tree) repointed() bool {
	for link, before := range t.links {
		now, _ := os.Stat(link)
		if (now != nil || before != nil) && !os.SameFile(before, now) {
			return true
		}
	}
	return false
}

func hasObjects(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func holds(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// withoutLinks returns the absolute path at which something really is.
func withoutLinks(path string) (string, error) {
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + string(filepath.Separator) + path // Join would cancel a ".." against a link before it.
	}
	return filepath.EvalSymlinks(path)
}
