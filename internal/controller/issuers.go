package controller

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/issuer"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

// KeyFetcher fetches an issuer's keys until the context ends; see issuer.Fetcher.
type KeyFetcher interface {
	Follow(ctx context.Context, entry config.Issuer, roots string, report func(issuer.Outcome))
}

// issuers has the keys of each of jwt-issuers. Routes only name an issuer, so no translation waits for its keys or changes with them.
type issuers struct {
	*core
	all []*followedIssuer
	// roots are what the fetches under way verify servers against.
	roots string
}

type followedIssuer struct {
	entry config.Issuer
	// keys are the last good ones, if any. state and failure are those of the last fetch.
	keys    string
	state   xds.KeysState
	failure *issuer.Failure
	// passedOver is what the log was last told of unusable keys.
	passedOver string
	stop       context.CancelFunc
}

// keyless reports whether the issuer has been asked, and has never given any keys.
func (f *followedIssuer) keyless() bool { return f.keys == "" && f.failure != nil }

// configure replaces the entries. One that is only renamed, or told another place for its keys, keeps those that it has until it gets others.
func (s *issuers) configure(entries []config.Issuer, roots string) {
	old, sameRoots := s.all, roots == s.roots
	s.all, s.roots = nil, roots
	for _, entry := range entries {
		next := &followedIssuer{entry: entry, keys: entry.Keys}
		if entry.Keys == "" {
			next.state = xds.Unfetched
		}
		for _, earlier := range old {
			sameName, sameSource := earlier.entry.Name == entry.Name, earlier.entry.SharesKeysWith(entry)
			if sameName && sameSource && sameRoots && earlier.entry.Refresh == entry.Refresh {
				next, earlier.entry = earlier, entry
				break
			}
			if next.keys == "" && (sameSource || (sameName && earlier.entry.ID == entry.ID)) {
				next.keys = earlier.keys
			}
		}
		s.all = append(s.all, next)
		if next.stop == nil {
			s.follow(next)
		}
	}
	for _, earlier := range old {
		if !slices.Contains(s.all, earlier) {
			earlier.stop()
			s.rejudgeUsersOf(earlier.entry.Name)
		}
	}
	s.publish()
}

func (s *issuers) follow(f *followedIssuer) {
	ctx, stop := context.WithCancel(context.Background())
	f.stop = stop
	if f.entry.Keys == "" && s.Keys != nil {
		go s.Keys.Follow(ctx, f.entry, s.roots, func(outcome issuer.Outcome) { s.post(func() { s.note(f, outcome) }) })
	}
}

func (s *issuers) stopAll() {
	for _, f := range s.all {
		f.stop()
	}
}

func (s *issuers) note(f *followedIssuer, outcome issuer.Outcome) {
	if !slices.Contains(s.all, f) {
		return
	}
	if outcome.Failure == nil && outcome.PassedOver != f.passedOver {
		if f.passedOver = outcome.PassedOver; f.passedOver != "" {
			s.Log.Warnw("Gateways cannot use some of an issuer's signing keys", "issuer", f.entry.Name, "kids", f.passedOver)
		}
	}
	before := *f
	f.state, f.failure = xds.Failed, outcome.Failure
	if f.failure == nil {
		f.state, f.keys = xds.Current, outcome.Keys
	}
	switch {
	case f.failure == nil && before.state == xds.Current && f.keys == before.keys:
		return
	case f.failure == nil:
		s.Log.Infow("An issuer has given its keys", "issuer", f.entry.Name, "changed", f.keys != before.keys)
	case before.failure == nil || before.failure.Cause != f.failure.Cause:
		s.Log.Warnw("An issuer's keys cannot be fetched", "issuer", f.entry.Name, "cause", f.failure.Cause, "problem", f.failure.Message, "hasKeys", f.keys != "")
	}
	if before.keys == "" && f.state != before.state {
		s.rejudgeUsersOf(f.entry.Name)
	}
	s.publish()
}

func (s *issuers) rejudgeUsersOf(issuerName string) {
	for _, name := range s.index.owners() {
		if slices.Contains(s.snapshot.Served(name).Issuers, issuerName) {
			s.marks.unjudged.add(name)
		}
	}
}

func (s *issuers) publish() {
	var all []xds.Issuer
	var failing []metrics.FailingIssuer
	for _, f := range s.all {
		each := xds.Issuer{IssuerKeys: proxy.IssuerKeys{Name: f.entry.Name, ID: f.entry.ID, Keys: f.keys}, State: f.state}
		if f.entry.Keys == "" { // A URL may have a secret in its query.
			each.Source = fmt.Sprintf("%.8x", sha256.Sum256([]byte(f.entry.KeysURL)))
		}
		all = append(all, each)
		if f.failure != nil {
			failing = append(failing, metrics.FailingIssuer{Name: f.entry.Name, Cause: string(f.failure.Cause), HasKeys: f.keys != ""})
		}
	}
	s.snapshot.SetKeys(all)
	s.Metrics.FailingIssuers(failing)
}

// IssuerFinding is an issuer whose last fetch failed.
type IssuerFinding struct {
	Issuer string `json:"issuer"`
	issuer.Failure
	// HasKeys means that this replica has keys from an earlier fetch.
	HasKeys bool `json:"hasKeys"`
}

func (s *issuers) findings() (findings []IssuerFinding) {
	for _, f := range s.all {
		if f.failure != nil {
			findings = append(findings, IssuerFinding{f.entry.Name, *f.failure, f.keys != ""})
		}
	}
	return findings
}

// whyKeyless explains, by their names, the issuers that have no keys. A command that reads files fetches none, and takes them on trust.
func (s *issuers) whyKeyless() map[string]string {
	reasons := map[string]string{}
	for _, f := range s.all {
		if f.keyless() {
			reasons[f.entry.Name] = fmt.Sprintf("the issuer %s has given no keys: %s", f.entry.Name, f.failure.Message)
		} else if f.keys == "" && s.Keys != nil {
			reasons[f.entry.Name] = fmt.Sprintf("the issuer %s has given no keys: the first fetch is under way", f.entry.Name)
		}
	}
	return reasons
}

// notices are for the status of an Ingress with some issuers. They leave out the cause, each change of which would rewrite every such status.
func (s *issuers) notices(names []string, recorded status.Verdict) (notices []problem.Problem) {
	for _, f := range s.all {
		if f.keys != "" || !slices.Contains(names, f.entry.Name) {
			continue
		}
		notice := problem.New(problem.IssuerUnavailable,
			"the issuer %s has given the controller no keys, so its tokens get 503 from any gateway that has none from before; kourier status has the cause", f.entry.Name)
		// Until the first fetch ends, the status stays as it is. Otherwise each restart would write it twice.
		if f.keyless() || strings.Contains(recorded.Message, notice.Message) {
			notices = append(notices, *notice)
		}
	}
	return notices
}
