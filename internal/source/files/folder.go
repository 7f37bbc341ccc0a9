package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/pkg/config"
)

// quietTime lets an editor finish: many truncate or remove a file before they write it.
const quietTime = 100 * time.Millisecond

// longestBusy keeps a file that is written all the time, such as a log, from putting off every reload.
const longestBusy = time.Second

// pollPeriod is how often to look for what sends no event: a link that leads elsewhere, or a folder that is back
// or may be read again.
const pollPeriod = time.Second

// Folder is a controller.Source that follows a folder, and probes the endpoints in it as a kubelet would.
type Folder struct {
	*Memory
	path    string
	watcher *fsnotify.Watcher
	// found is the last walk, or nil if it failed.
	found *tree
	// files has each file's last good objects, and hashes the hash of its last text, good or not.
	files    map[string]File
	hashes   map[string][sha256.Size]byte
	objects  []Object
	problems sets.Set[Problem]
}

// NewFolder returns a source that does nothing until Run.
func NewFolder(path string, env config.Environment, sink Sink, log *zap.SugaredLogger) (*Folder, error) {
	if _, err := os.ReadDir(path); err != nil {
		return nil, err
	}
	return &Folder{Memory: &Memory{env: env, sink: sink, log: log, live: true}, path: path}, nil
}

// Run follows the folder until the context ends.
func (f *Folder) Run(ctx context.Context) error {
	if err := f.renewWatcher(); err != nil {
		return err
	}
	defer func() { _ = f.watcher.Close() }()
	endpoints := newEndpointGate(f.log)
	defer endpoints.close()

	reload, poll := time.NewTimer(0), time.Tick(pollPeriod)
	var busySince time.Time
	reloadWhenQuiet := func() {
		if busySince.IsZero() {
			busySince = time.Now()
		}
		reload.Reset(min(quietTime, time.Until(busySince.Add(longestBusy))))
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-f.watcher.Events:
			reloadWhenQuiet()
			continue
		case <-f.watcher.Errors: // Events were lost, which reading everything makes up for.
			reloadWhenQuiet()
			continue
		case <-poll:
			if f.found == nil || len(f.found.forbidden) > 0 || f.found.repointed() {
				reloadWhenQuiet()
			}
			continue
		case <-reload.C:
			busySince = time.Time{}
			if err := f.read(); err != nil {
				f.report([]Problem{{Place: Place{File: f.path}, Message: "keeping the last good objects: " + err.Error()}})
			}
			endpoints.load(ctx, f.objects)
		case <-endpoints.changed:
		}
		objects := endpoints.filter()
		f.Replace(objects)
		endpoints.announce(objects)
	}
}

// renewWatcher drops every watch. A watch stays with its file or folder, even when the path to that has come to mean another.
func (f *Folder) renewWatcher() error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching %s: %w", f.path, err)
	}
	if f.watcher != nil {
		_ = f.watcher.Close()
	}
	f.watcher = watcher
	return nil
}

func (f *Folder) read() error {
	f.found = nil
	err := f.renewWatcher()
	if err == nil {
		f.found, err = walk(f.path, f.watcher.Add)
	}
	if err != nil {
		return err
	}

	files, hashes := map[string]File{}, map[string][sha256.Size]byte{}
	for name, file := range f.files {
		if f.found.hides(name) {
			files[name] = file
		}
	}
	for _, entry := range f.found.files {
		name, file := entry.name, f.files[entry.name]
		text, err := f.found.read(entry)
		if err == nil {
			hashes[name] = sha256.Sum256(text)
		}
		if err != nil || hashes[name] != f.hashes[name] {
			lastGood := file.Objects
			file = Reading{SystemNamespace: f.env.SystemNamespace, kinds: usedKinds}.decodeText(name, text, err)
			if file.Broken {
				var current []Object
				if file.onlyAPIBroken { // The route may be another gateway's, and Knative's objects do not depend on it.
					current = slices.DeleteFunc(file.Objects, isAPIObject)
					lastGood = slices.DeleteFunc(slices.Clone(lastGood), func(o Object) bool { return !isAPIObject(o) })
				}
				file.Objects = slices.Concat(current, lastGood)
				kept := fmt.Sprintf("keeping its %d last good objects", len(lastGood))
				if f.found.forbidden[name] != nil {
					kept = "keeping the last good objects behind this link"
				}
				file.Problems = append(file.Problems, Problem{Place: Place{File: name}, Message: kept})
			}
		}
		files[name] = file
	}
	f.files, f.hashes = files, hashes

	var all []File
	var problems []Problem
	for _, name := range slices.Sorted(maps.Keys(files)) {
		all, problems = append(all, files[name]), append(problems, files[name].Problems...)
	}
	objects, duplicates := Merge(all)
	objects, unused := WithImplied(objects, f.env)
	f.objects = objects
	f.report(slices.Concat(problems, duplicates, unused, CheckProbes(objects), CheckSwitches(objects, f.env)))
	return nil
}

func (f *Folder) report(problems []Problem) {
	for _, problem := range problems {
		if !f.problems.Has(problem) {
			f.log.Error(problem.String())
		}
	}
	f.problems = sets.New(problems...)
}
