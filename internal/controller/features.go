package controller

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/source"
)

// feature follows the switch of a source.Feature. While one of its watches lags, the edits of its objects wait, and so do their statuses.
// What is served of them still follows Knative and Services.
type feature struct {
	*core
	source.Feature
	watches *watches
	on      bool
	// edits has the latest event of each object that waits, and unjudged the objects whose status does. Both are by owners' names.
	edits    map[types.NamespacedName]edit
	unjudged names
}

type edit struct {
	object metav1.Object
	exists bool
}

func newFeature(shared *core, which source.Feature, w *watches) feature {
	return feature{core: shared, Feature: which, watches: w, edits: map[types.NamespacedName]edit{}}
}

// turn starts or stops the watches, and reports whether that is a change.
func (f *feature) turn(on bool) bool {
	if on == f.on {
		return false
	}
	f.on = on
	for _, watch := range f.Watches() {
		f.watches.forget(watch)
	}
	for _, watch := range f.index.source.Follow(f.Feature, on) {
		f.watches.startLag(watch, true)
	}
	return true
}

func (f *feature) lags() bool { return f.on && f.watches.anyLags(f.Watches()...) }

// dueEdits hands over those that have waited, unless a watch lags.
func (f *feature) dueEdits() (due map[types.NamespacedName]edit) {
	if len(f.edits) > 0 && !f.lags() {
		due, f.edits = f.edits, map[types.NamespacedName]edit{}
	}
	return due
}

// doubts reports whether another replica may know more of what one of some watches shows. A refusal does not
// count: all replicas have the same rights, and no gateway that reconnects would get Knative's changes from any.
func (f *feature) doubts(behind []source.Watch) bool {
	return f.on && slices.ContainsFunc(f.Watches(), func(watch source.Watch) bool {
		lag := f.watches.lags[watch]
		return (lag != nil || slices.Contains(behind, watch)) && (lag == nil || !apierrors.IsForbidden(lag.cause))
	})
}

func (c *Controller) doubtsFeatures(behind []source.Watch) bool {
	return c.gatewayAPI.doubts(behind) || c.ingressAPI.doubts(behind)
}
