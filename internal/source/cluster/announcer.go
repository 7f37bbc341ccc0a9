package cluster

import (
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/flowcontrol"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/source"
)

const (
	// serviceUIDLabel is on the Services of a revision that a Knative Service has made.
	serviceUIDLabel = "serving.knative.dev/serviceUID"
	// eventsPerSecond keeps a rule for all namespaces from crowding out the writes of statuses.
	eventsPerSecond = 50
	// mostPending bounds what waits for one Ingress while the API server is away.
	mostPending = 32
)

// announcer puts Events on the objects that Ingresses are made from. client-go's recorder would drop all but a thousand
// of those that one change of settings can cause, so they have a queue.
type announcer struct {
	events    corev1client.EventsGetter
	ingresses metadata.Getter
	// service returns nil for one that does not exist.
	service func(types.NamespacedName) metav1.Object
	pace    flowcontrol.RateLimiter
	due     queue

	mu      sync.Mutex
	pending map[types.NamespacedName]announcement
}

type announcement struct {
	ingress metav1.Object
	remarks []source.Remark
}

func (a announcement) with(later []source.Remark) announcement {
	all := slices.Concat(a.remarks, later)
	return announcement{a.ingress, all[max(0, len(all)-mostPending):]}
}

func newAnnouncer(events corev1client.EventsGetter, ingresses metadata.Getter, log *zap.SugaredLogger) *announcer {
	return &announcer{
		events: events, ingresses: ingresses,
		pace: flowcontrol.NewTokenBucketRateLimiter(eventsPerSecond, eventsPerSecond), due: newQueue(log), pending: map[types.NamespacedName]announcement{},
	}
}

// Announce implements controller.Source.
func (a *announcer) Announce(ing metav1.Object, remarks []source.Remark) {
	name := nameOf(ing)
	if _, ofKubernetes := ing.(*networkingv1.Ingress); ofKubernetes {
		name = kubeingress.NameOf(ing)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending[name] = announcement{ing, a.pending[name].remarks}.with(remarks)
	a.due.Add(name)
}

func (a *announcer) run(ctx context.Context) {
	a.due.work(ctx, "Cannot record an Event", func(ctx context.Context, name types.NamespacedName) error {
		a.mu.Lock()
		next, found := a.pending[name]
		delete(a.pending, name)
		a.mu.Unlock()
		if !found {
			return nil
		}
		// Trying again would not help if the Ingress has gone, or its namespace is going.
		err := a.record(ctx, &next)
		if err == nil || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.pending[name] = next.with(a.pending[name].remarks)
		return err
	})
}

// record takes each remark off the announcement as it is made.
func (a *announcer) record(ctx context.Context, next *announcement) error {
	subject, err := a.originOf(ctx, next.ingress)
	if subject.UID == "" {
		return err
	}
	for ; len(next.remarks) > 0; next.remarks = next.remarks[1:] {
		if err := a.pace.Wait(ctx); err != nil {
			return err
		}
		remark := next.remarks[0]
		now := metav1.Now()
		event := &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "kourier-"}, InvolvedObject: subject, Source: corev1.EventSource{Component: Component},
			Type: corev1.EventTypeNormal, Reason: remark.Reason, Message: remark.Message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		}
		if remark.Warning {
			event.Type = corev1.EventTypeWarning
		}
		if _, err := a.events.Events(subject.Namespace).Create(ctx, event, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// originOf returns the Knative Service behind an Ingress, or else its owner, such as a DomainMapping or a Route. It is empty for one that has none.
// An Ingress of Kubernetes' is its own origin.
func (a *announcer) originOf(ctx context.Context, object metav1.Object) (origin corev1.ObjectReference, err error) {
	ing, ofKnative := object.(*v1alpha1.Ingress)
	if !ofKnative {
		return corev1.ObjectReference{
			APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "Ingress", Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		}, nil
	}
	if uid := a.knativeServiceUID(ing); uid != "" {
		return corev1.ObjectReference{APIVersion: "serving.knative.dev/v1", Kind: "Service", Namespace: ing.Namespace, Name: ing.Name, UID: uid}, nil
	}
	stored, err := a.ingresses.Namespace(ing.Namespace).Get(ctx, ing.Name, metav1.GetOptions{}) // The mirror keeps no owners.
	if err != nil {
		return origin, err
	}
	owner := metav1.GetControllerOf(stored)
	if owner == nil {
		return origin, nil
	}
	return corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: ing.Namespace, Name: owner.Name, UID: owner.UID}, nil
}

// knativeServiceUID finds what kubectl describe selects Events by. Upstream's role may not read Serving's objects, but the
// Services of the revisions have it as a label. A Knative Service's Ingress has its name.
func (a *announcer) knativeServiceUID(ing *v1alpha1.Ingress) types.UID {
	for _, rule := range ing.Spec.Rules {
		if rule.HTTP == nil || ing.Labels[backend.ServiceLabel] != ing.Name {
			continue
		}
		for _, path := range rule.HTTP.Paths {
			for _, split := range path.Splits {
				revision := a.service(types.NamespacedName{Namespace: ing.Namespace, Name: split.ServiceName})
				if revision != nil && revision.GetLabels()[backend.ServiceLabel] == ing.Name && revision.GetLabels()[serviceUIDLabel] != "" {
					return types.UID(revision.GetLabels()[serviceUIDLabel])
				}
			}
		}
	}
	return ""
}
