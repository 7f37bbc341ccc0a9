package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kourier/kourier/internal/typed"
)

func parseBytes(text, least, most string) (uint32, error) {
	size, err := typed.Bytes(text, least, most)
	return uint32(size), err
}

func parseTimeout(text string) (time.Duration, error) {
	if timeout, err := typed.Duration(text, ""); err == nil && timeout >= time.Second && timeout <= 24*time.Hour {
		return timeout, nil
	}
	return 0, errors.New("want a duration from 1s to 24h, such as 30s or 5m")
}

func parsePathNormalization(text string) (string, error) {
	on, err := typed.Bool(text)
	switch {
	case err != nil:
		return typed.Choice(text, "standard", "merge-slashes", "none")
	case on:
		return "standard", nil
	default:
		return "none", nil
	}
}

func parseShare(text string) (float64, error) {
	if share, err := strconv.ParseFloat(text, 64); err == nil && share >= 0 && share <= 1 {
		return share, nil
	}
	return 0, errors.New("want a number from 0 to 1")
}

func parseAddresses(text string) ([]netip.Addr, error) {
	var addresses []netip.Addr
	for _, item := range typed.List(text) {
		address, err := netip.ParseAddr(strings.Trim(item, "[]"))
		if err != nil {
			return nil, fmt.Errorf("%s is not an IP address", typed.Quote(item))
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil, errors.New("want at least one IP address")
	}
	return addresses, nil
}

func parseObjectName(text string) (string, error) {
	name := strings.ToLower(text)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", errors.New("want the name of a Kubernetes object")
	}
	return name, nil
}

func parsePath(text string) (string, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("want a URL path")
	}
	return "/" + strings.TrimPrefix(text, "/"), nil
}

func parseIdentityHeaders(text string) ([]string, error) {
	names, err := typed.Tokens(strings.ToLower(text))
	for _, name := range names {
		if name == "host" || strings.HasPrefix(name, "x-envoy-") || strings.HasPrefix(name, "x-kourier-") {
			return nil, fmt.Errorf("the header %s belongs to the gateway", name)
		}
	}
	return names, err
}

func (s *Server) setAddress(text string) error {
	host, portText, _ := net.SplitHostPort(strings.ToLower(text))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	_, ipErr := netip.ParseAddr(host)
	isName := len(validation.IsDNS1123Subdomain(strings.TrimSuffix(host, "."))) == 0
	if portErr != nil || port == 0 || (ipErr != nil && !isName) || strings.Contains(host, "%") {
		return errors.New("want host:port")
	}
	s.Host, s.Port = host, uint16(port)
	return nil
}

func (t *Tracing) setEndpoint(text string) error {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	invalid := errors.New("want host:port, or an http or https URL")
	endpoint, err := url.Parse(text)
	if err != nil || (endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		return invalid
	}
	t.TLS = endpoint.Scheme == "https"
	t.Path = cmp.Or(strings.TrimSuffix(endpoint.EscapedPath(), "/"), "/v1/traces")
	usualPort := "4318"
	switch {
	case t.TLS:
		usualPort = "443"
	case t.GRPC:
		usualPort = "4317"
	}
	if t.setAddress(net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), usualPort))) != nil {
		return invalid
	}
	return nil
}

func parseNamespaces(text string) ([]string, error) {
	names := typed.List(strings.ToLower(text))
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%s is not the name of a namespace", typed.Quote(name))
		}
	}
	return names, nil
}
