package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/sets"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/typed"
)

const maxValueBytes, maxListBytes = 16 << 10, 256 << 10

// Loader parses successive versions of the ConfigMaps, so that a bad value can keep its key's last good one.
// It is not safe for concurrent use.
type Loader struct {
	// CheckPolicy judges each annotation in policy-defaults, so that a bad value keeps its entry's last good one. Set it to
	// policy.CheckDefault, which this package cannot import. Without it, a bad value is found only in each Ingress.
	CheckPolicy func(cfg *Config, name, value string) (meant string, err error)

	env Environment
	// inUse holds each key's value in the last Config, and before the value that it replaced.
	inUse, before map[string]string
	refused       map[setting]string
	// The entries of the two lists in the last Config.
	issuers  []Issuer
	defaults []writtenDefault
	// wasGood has the keys that some Load has not had to guess at, and guessed those that the last one had to.
	wasGood sets.Set[string]
	guessed map[string]stake
}

type setting struct{ key, value string }

// NewLoader returns a Loader whose last good values are the defaults.
func NewLoader(env Environment) *Loader {
	return &Loader{env: env, inUse: map[string]string{}, before: map[string]string{}, refused: map[setting]string{}, wasGood: sets.New[string]()}
}

// Load parses the data of config-kourier and config-network, either of which may be nil.
// The Config is always usable; the problems say where it differs from what was written.
func (l *Loader) Load(kourier, network map[string]string) (Config, []Problem) {
	cfg := Config{Environment: l.env}
	cfg.PublicCertificate.Namespace = l.env.SystemNamespace
	cfg.LocalCertificate.Namespace = l.env.SystemNamespace

	written, problems := readKeys(kourier, l.env.overrides)
	written[internalTLSKey.name] = writtenValue{text: internalTLS(network)}
	l.guessed = map[string]stake{}

	hadAuthorizer := l.inUse[authorizerKey] != ""
	badAuthorization := false
	var unreadableDefaults error
	for _, k := range allKeys {
		if err := l.load(&cfg, k, written[k.name]); err != nil {
			problems = append(problems, l.problem(k, written[k.name], err))
			l.guess(k.name, k.stake)
			badAuthorization = badAuthorization || strings.HasPrefix(k.name, authorizationPrefix)
			if k.name == defaultsKey {
				unreadableDefaults = err
			}
		}
	}
	problems = append(problems, l.loadIssuers(&cfg)...)
	problems = append(problems, l.loadDefaults(&cfg, unreadableDefaults)...)

	if badAuthorization {
		// The last good values may be the permissive ones that the operator meant to withdraw.
		cfg.Authorization.FailureModeAllow, cfg.Authorization.AllowOptOut = false, false
		if !hadAuthorizer && !written[authorizerKey].isBlank() {
			cfg.Authorization = Authorization{Broken: true}
			delete(l.inUse, authorizerKey)
			l.guess(authorizerKey, allHosts)
			problems = append(problems, Problem{authorizerKey, "requests are refused until the extauthz settings are mended"})
		}
	}
	l.noteGoodKeys()
	return cfg, problems
}

// problem says what is wrong with a key's value, and what is used instead.
func (l *Loader) problem(k key, written writtenValue, err error) Problem {
	if written.nearMiss != "" {
		return Problem{written.nearMiss, fmt.Sprintf("%v; %s keeps its last good value, if it has one", err, k.name)}
	}
	if k.list { // It is not quoted, since someone may have pasted a private key there.
		return Problem{k.name, fmt.Sprintf("%s is unusable: %v; keeping its last good value, if it has one", k.name, err)}
	}
	source := k.name
	if _, overridden := l.env.overrides[k.name]; overridden {
		source = k.variable
	}
	return Problem{k.name, fmt.Sprintf("%s is %s: %v; using %s", source, typed.Quote(written.text), err, typed.Quote(l.inUse[k.name]))}
}

// internalTLS returns what Knative makes of its two keys, since a gateway that disagrees with Serving reaches no backend.
// What Knative refuses is returned as written, to be judged like any other setting.
func internalTLS(network map[string]string) string {
	written := map[string]string{}
	for _, name := range []string{internalTLSKey.name, legacyInternalTLSKey} {
		if value := strings.TrimSpace(network[name]); value != "" {
			written[name] = value
		}
	}
	parsed, err := networkconfig.NewConfigFromMap(written)
	if err != nil {
		return cmp.Or(written[internalTLSKey.name], written[legacyInternalTLSKey])
	}
	return string(parsed.SystemInternalTLS)
}

// load sets one key to the first usable of: what was written, its last good values, and its defaults.
// It returns what is wrong with the written value.
func (l *Loader) load(cfg *Config, k key, written writtenValue) (err error) {
	initial := l.initial(k)
	wanted := strings.TrimSpace(written.text)
	if k.verbatim && wanted != "" {
		wanted = written.text
	}
	wanted = cmp.Or(wanted, initial)

	if written.nearMiss != "" {
		err = fmt.Errorf("the key %s is unknown, and looks like %s", typed.Quote(written.nearMiss), k.name)
	} else {
		err = l.try(cfg, k, wanted)
	}
	if err == nil {
		if l.inUse[k.name] != wanted {
			l.before[k.name], l.inUse[k.name] = l.inUse[k.name], wanted
		}
		l.Reinstate(k.name)
		return nil
	}
	for _, value := range []string{cmp.Or(l.inUse[k.name], initial), cmp.Or(l.before[k.name], initial), initial, k.initial} {
		if l.try(cfg, k, value) == nil {
			l.inUse[k.name] = value
			break
		}
	}
	return err
}

func (l *Loader) initial(k key) string { return cmp.Or(l.env.Defaults[k.name], k.initial) }

// try leaves cfg alone unless the value is good.
func (l *Loader) try(cfg *Config, k key, value string) error {
	if reason, refused := l.refused[setting{k.name, value}]; refused {
		return fmt.Errorf("a gateway rejected it (%s)", reason)
	}
	if k.list {
		_, err := readList(value)
		return err
	}
	if len(value) > maxValueBytes || !utf8.ValidString(value) {
		return errors.New("want text of at most 16 KiB")
	}
	if value == "" {
		return nil
	}
	trial := *cfg
	err := k.set(&trial, value)
	if err == nil {
		*cfg = trial
	}
	return err
}

// Withdraw marks the value that a key had in the last Config as bad, because a gateway rejected what was built
// from it. The next Load falls back, and gives the reason. It returns false if the key is at its default.
func (l *Loader) Withdraw(name, reason string) bool {
	changed := slices.ContainsFunc(keys, func(k key) bool { return k.name == name && l.inUse[name] != l.initial(k) })
	if changed {
		l.refused[setting{name, l.inUse[name]}] = reason
	}
	return changed
}

// Reinstate undoes every Withdraw of a key, so that the next Load tries what is written again.
func (l *Loader) Reinstate(name string) {
	maps.DeleteFunc(l.refused, func(s setting, _ string) bool { return s.key == name })
}
