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

	"github.com/kourier/kourier/pkg/config"
)

// quietTime lets an editor finish: many truncate or remove a file before they write it.
const quietTime = 100 * time.Millisecond

// longestBusy keeps a file that is written all the time, such as a log, from putting off every reload.
const longestBusy = time.Second

// Folder is a controller.Source that follows a folder, and probes the endpoints in it as a kubelet would.
type Folder struct {
	*Memory
	path string
	// files has each file's last good objects, and the hash of its last text, good or not.
	files    map[string]File
	hashes   map[string][sha256.Size]byte
	objects  []Object
	problems []Problem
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
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watching %s: %w", f.path, err)
	}
	defer watcher.Close()
	endpoints := newEndpointGate(f.log)
	defer endpoints.close()

	reload := time.NewTimer(0)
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
		case <-watcher.Events:
			reloadWhenQuiet()
			continue
		case <-watcher.Errors: // Events were lost, which reading everything makes up for.
			reloadWhenQuiet()
			continue
		case <-reload.C:
			busySince = time.Time{}
			if err := f.read(watcher); err != nil {
				f.report([]Problem{{Place: Place{File: f.path}, Message: "keeping the last good objects: " + err.Error()}})
				reload.Reset(time.Second) // A folder that is gone sends no event when it is back.
			}
			endpoints.load(ctx, f.objects)
		case <-endpoints.changed:
		}
		f.Replace(endpoints.filter())
	}
}

func (f *Folder) read(watcher *fsnotify.Watcher) error {
	watched := len(watcher.WatchList())
	names, folders, err := walk(f.path)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if err := watcher.Add(folder); err != nil {
			return err
		}
	}
	if len(watcher.WatchList()) > watched {
		return f.read(watcher) // A file may have come between the walk and the watch.
	}

	files, hashes := map[string]File{}, map[string][sha256.Size]byte{}
	for _, name := range names {
		text, err := readFile(name)
		file, known := f.files[name]
		hashes[name] = sha256.Sum256(text)
		if !known || err != nil || hashes[name] != f.hashes[name] || file.Broken {
			lastGood := file.Objects
			file = decodeOrFail(name, text, err, f.env.SystemNamespace)
			if file.Broken {
				file.Objects = lastGood
				file.Problems = append(file.Problems, Problem{Place: Place{File: name}, Message: fmt.Sprintf("keeping its %d last good objects", len(lastGood))})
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
	f.objects = objects
	f.report(slices.Concat(problems, duplicates, CheckProbes(objects)))
	return nil
}

func (f *Folder) report(problems []Problem) {
	for _, problem := range problems {
		if !slices.Contains(f.problems, problem) {
			f.log.Error(problem.String())
		}
	}
	f.problems = problems
}
