package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"
)

// probation is how long a watch that resumes after a break must last to count. The server may yet say that it is too old.
const probation = 200 * time.Millisecond

// mirror is a reflector's store that passes each change on at once. Unlike an informer, it says when it is out of touch.
type mirror struct {
	selection
	set, remove func(metav1.Object)
	// current is called with each change of whether the mirror is up to date. At first it is not.
	current func(bool)

	mu      sync.Mutex
	objects map[types.NamespacedName]metav1.Object
	inTouch bool
	lost    time.Time
}

func (m *mirror) run(ctx context.Context) {
	api := cache.NewFilteredListWatchFromClient(m.client, m.resource, m.namespace, func(options *metav1.ListOptions) {
		options.FieldSelector, options.LabelSelector = m.fields, m.labels
	})
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return listSlim(ctx, api) },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return m.watch(ctx, api, options)
		},
	}
	// The usual back-off grows to a minute, and all changes wait for the last watch to return.
	backOff := &wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 4, Cap: 2 * time.Second}
	cache.NewReflectorWithOptions(source, m.example, m, cache.ReflectorOptions{Name: m.resource, Backoff: backOff}).RunWithContext(ctx)
}

// listSlim asks for pages, and slims each. The whole list at once would be the peak of the process's memory.
func listSlim(ctx context.Context, api *cache.ListWatch) (runtime.Object, error) {
	list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := api.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(object runtime.Object) error { slim(object); return nil })
	}).ListWithAlloc(ctx, metav1.ListOptions{})
	return list, err
}

func (m *mirror) watch(ctx context.Context, api *cache.ListWatch, options metav1.ListOptions) (watch.Interface, error) {
	events, err := api.WatchWithContext(ctx, options)
	if err != nil {
		m.setInTouch(false)
		return nil, err
	}
	w := &trackedWatch{Interface: events, mirror: m}
	m.mu.Lock()
	renewal := m.inTouch || time.Since(m.lost) < probation
	m.mu.Unlock()
	switch {
	case ptr.Deref(options.SendInitialEvents, false): // It is a list, which ends in Replace.
	case renewal:
		m.setInTouch(true)
	default:
		time.AfterFunc(probation, w.pass)
	}
	return w, nil
}

// trackedWatch tells its mirror when it ends.
type trackedWatch struct {
	watch.Interface
	mirror *mirror

	mu      sync.Mutex
	stopped bool
}

func (w *trackedWatch) pass() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.mirror.setInTouch(true)
	}
}

func (w *trackedWatch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.stopped = true
		w.mirror.setInTouch(false)
	}
	w.Interface.Stop()
}

func (m *mirror) setInTouch(inTouch bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inTouch != inTouch {
		m.inTouch = inTouch
		if !inTouch {
			m.lost = time.Now()
		}
		m.current(inTouch)
	}
}

func (m *mirror) all() []metav1.Object {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects))
}

// The methods of cache.TransformingStore follow.

func (m *mirror) Add(item any) error { return m.Update(item) }
func (*mirror) Resync() error        { return nil }

func (*mirror) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { slim(item.(runtime.Object)); return item, nil }
}

func (m *mirror) Update(item any) error {
	slim(item.(runtime.Object))
	object := item.(metav1.Object)
	m.mu.Lock()
	m.objects[nameOf(object)] = object
	m.mu.Unlock()
	m.set(object)
	return nil
}

func (m *mirror) Delete(item any) error {
	object := item.(metav1.Object)
	m.mu.Lock()
	delete(m.objects, nameOf(object))
	m.mu.Unlock()
	m.remove(object)
	return nil
}

// Replace passes on only what differs, so that listing again is quiet.
func (m *mirror) Replace(items []any, _ string) error {
	var changed []metav1.Object
	m.mu.Lock()
	gone := m.objects
	m.objects = make(map[types.NamespacedName]metav1.Object, len(items))
	for _, item := range items {
		object := item.(metav1.Object)
		name := nameOf(object)
		if old := gone[name]; old != nil && old.GetResourceVersion() == object.GetResourceVersion() {
			object = old
		} else {
			changed = append(changed, object)
		}
		m.objects[name] = object
		delete(gone, name)
	}
	m.mu.Unlock()

	for _, object := range gone {
		m.remove(object)
	}
	for _, object := range changed {
		m.set(object)
	}
	m.setInTouch(true)
	return nil
}

func nameOf(object metav1.Object) types.NamespacedName {
	return cache.MetaObjectToName(object).AsNamespacedName()
}
