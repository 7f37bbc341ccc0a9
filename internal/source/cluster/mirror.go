package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"
)

// mirror is a reflector's store that passes each change on at once. Unlike an informer, it says when it is out of touch.
type mirror struct {
	selection
	slimmer
	contact *contact
	change  func(deleted, set []metav1.Object)
	// listing is called for each page of a list, or each object of one that is streamed.
	listing func()
	// streamed is a watch that begins with the list, until the end of that has come. It belongs to the reflector's goroutine.
	streamed *trackedWatch
	// undefined means that the last list found no CRD. It belongs to that goroutine too.
	undefined bool

	// mu is held until a change has been passed on, so that what is in objects is in the sink too.
	mu      sync.Mutex
	objects map[types.NamespacedName]metav1.Object
	// version is the resource version up to which every change has been passed on.
	version string
}

func (m *mirror) run(ctx context.Context) {
	api := cache.NewFilteredListWatchFromClient(m.client, m.resource, m.namespace, func(options *metav1.ListOptions) {
		options.FieldSelector, options.LabelSelector = m.fields, m.labels
	})
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, err := m.listSlim(ctx, api)
			if m.undefined = m.isUndefined(err); m.undefined {
				return &metav1.List{}, nil
			}
			if err != nil && ctx.Err() == nil {
				m.contact.failed(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return m.watch(ctx, api, options)
		},
	}
	// The usual back-off grows to a minute, and changes of routes wait for the last watch to return.
	backOff := &wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 4, Cap: 2 * time.Second}
	cache.NewReflectorWithOptions(source, m.example, m, cache.ReflectorOptions{Name: m.resource, Backoff: backOff}).RunWithContext(ctx)
}

// listSlim asks for pages, and slims each. The whole list at once would be the peak of the process's memory.
func (m *mirror) listSlim(ctx context.Context, api *cache.ListWatch) (runtime.Object, error) {
	list, _, err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := api.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		m.listing()
		return page, meta.EachListItem(page, func(object runtime.Object) error { m.slim(object); return nil })
	}).ListWithAlloc(ctx, metav1.ListOptions{})
	return list, err
}

func (m *mirror) watch(ctx context.Context, api *cache.ListWatch, options metav1.ListOptions) (watch.Interface, error) {
	withList := ptr.Deref(options.SendInitialEvents, false)
	if m.undefined && !withList {
		m.undefined = false
		m.contact.undefined()
		return expired(), nil
	}
	events, err := api.WatchWithContext(ctx, options)
	if m.isUndefined(err) && !withList { // The CRD has just been deleted.
		return expired(), nil
	}
	if err != nil {
		// An older server refuses to stream a list. The reflector then asks for a plain one, whose error is the one to tell.
		plainListFollows := withList && !utilnet.IsConnectionRefused(err) && !apierrors.IsTooManyRequests(err)
		if !plainListFollows && ctx.Err() == nil {
			m.contact.failed(err)
		}
		return nil, err
	}
	if withList {
		m.streamed = &trackedWatch{Interface: events, contact: m.contact}
		return m.streamed, nil
	}
	return m.contact.track(events), nil
}

func (s selection) isUndefined(err error) bool { return s.mayBeUndefined && apierrors.IsNotFound(err) }

// expired returns a watch that has the reflector list again after its back-off, and log nothing.
func expired() watch.Interface {
	w := watch.NewRaceFreeFake()
	w.Error(&apierrors.NewResourceExpired("the kind is not defined").ErrStatus)
	return w
}

func (m *mirror) all() []metav1.Object {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects))
}

func (m *mirror) get(name types.NamespacedName) metav1.Object {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[name]
}

func (m *mirror) holdsExactly(listed []metav1.PartialObjectMetadata) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(listed) == len(m.objects) && !slices.ContainsFunc(listed, func(item metav1.PartialObjectMetadata) bool {
		held := m.objects[nameOf(&item)]
		return held == nil || held.GetResourceVersion() != item.ResourceVersion
	})
}

func (m *mirror) passedOn() (version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.version
}

// UpdateResourceVersion implements cache.ResourceVersionUpdater. The reflector calls it after each event and bookmark.
func (m *mirror) UpdateResourceVersion(version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version = version
}

// The methods of cache.TransformingStore follow.

func (m *mirror) Add(item any) error { return m.Update(item) }
func (*mirror) Resync() error        { return nil }

// Transformer is given the objects of a streamed list.
func (m *mirror) Transformer() cache.TransformFunc {
	return func(item any) (any, error) {
		m.listing()
		m.slim(item.(runtime.Object))
		return item, nil
	}
}

func (m *mirror) Update(item any) error {
	m.slim(item.(runtime.Object))
	object := item.(metav1.Object)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[nameOf(object)] = object
	m.change(nil, []metav1.Object{object})
	return nil
}

func (m *mirror) Delete(item any) error {
	object := item.(metav1.Object)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, nameOf(object))
	m.change([]metav1.Object{object}, nil)
	return nil
}

// Replace passes on only what differs, so that listing again is quiet.
func (m *mirror) Replace(items []any, version string) error {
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

	// As one change, or a Service whose slice was replaced would have no endpoints in between.
	m.change(slices.Collect(maps.Values(gone)), changed)
	m.version = version
	m.mu.Unlock()
	if m.streamed != nil {
		m.streamed.pass()
		m.streamed = nil
	}
	return nil
}

func nameOf(object metav1.Object) types.NamespacedName {
	return cache.MetaObjectToName(object).AsNamespacedName()
}
