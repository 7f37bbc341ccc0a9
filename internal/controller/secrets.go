package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/certificates"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/generator"
)

// secrets holds only the Secrets that an Ingress or a setting refers to.
type secrets struct {
	byName map[types.NamespacedName]*secret
	// unread counts those that the source has not answered for.
	unread        int
	expiryChanged bool
}

type secret struct {
	read bool
	// version is the resource version that was read, if the source has one.
	version     string
	certificate *generator.Certificate
	problem     *generator.Problem
	authority   []byte
	users       sets.Set[*ingress]
	published   bool
}

func (c *Controller) followSecret(name types.NamespacedName) *secret {
	s := c.secrets.byName[name]
	if s == nil {
		s = &secret{users: sets.New[*ingress]()}
		s.certificate, s.problem = generator.ParseCertificate(name, nil)
		c.secrets.byName[name] = s
		c.secrets.unread++
		c.source.FollowSecret(name)
	}
	return s
}

func (c *Controller) useSecret(name types.NamespacedName, user *ingress) {
	s := c.followSecret(name)
	if s.users.Insert(user); !s.published {
		c.publishSecret(name, s)
	}
}

func (c *Controller) tidySecret(name types.NamespacedName) {
	s := c.secrets.byName[name]
	if len(s.users) > 0 {
		return
	}
	c.publishSecret(name, s)
	if !slices.Contains(c.settings.secrets, name) {
		if !s.read {
			c.secrets.unread--
		}
		delete(c.secrets.byName, name)
		c.source.ForgetSecret(name)
	}
}

func (c *Controller) setSecret(name types.NamespacedName, object *corev1.Secret) {
	s := c.secrets.byName[name]
	if s == nil || (object != nil && object.ResourceVersion != "" && object.ResourceVersion == s.version) {
		return
	}
	if !s.read {
		s.read = true
		c.secrets.unread--
	}
	if s.authority, s.version = nil, ""; object != nil {
		s.authority, s.version = object.Data[certificates.CaCertName], object.ResourceVersion
	}
	certificate, problem := generator.ParseCertificate(name, object)
	c.setCertificate(name, s, certificate, problem)
}

func (c *Controller) setCertificate(name types.NamespacedName, s *secret, certificate *generator.Certificate, problem *generator.Problem) {
	wasUsable := s.certificate != nil
	s.certificate, s.problem = certificate, problem
	c.publishSecret(name, s)

	// A renewal changes no route, however many Ingresses share the certificate.
	if wasUsable && s.certificate != nil {
		c.unjudged.Insert(c.probing.Intersection(s.users).UnsortedList()...)
	} else {
		c.stale.Insert(s.users.UnsortedList()...)
	}
	c.settings.stale = c.settings.stale || slices.Contains(c.settings.secrets, name)
}

// publishSecret gives gateways a key only while it is to be served. Serving's routing Secret is read for its CA alone.
func (c *Controller) publishSecret(name types.NamespacedName, s *secret) {
	cfg := c.settings.config
	served := s.certificate != nil && cfg != nil && (len(s.users) > 0 || name == cfg.PublicCertificate || name == cfg.LocalCertificate)
	if served {
		c.put(xds.Encode(s.certificate.SDS(cfg)))
	} else if s.published {
		c.remove(xds.Secret, name.String())
	}
	c.secrets.expiryChanged = c.secrets.expiryChanged || served || s.published
	s.published = served
}
