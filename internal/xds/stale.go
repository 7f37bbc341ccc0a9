package xds

// A secret is stale while its source may have changed, and has not been read again. A gateway that connects meanwhile keeps
// the version that it has, which may be newer. That goes by name, so that no Secret, and no queue of them, holds back the rest.

// SetStale says for some secrets whether they are stale. Call it after their new content is published.
func (s *Store) SetStale(secrets map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, stale := range secrets {
		if stale {
			s.staleSecrets.Insert(name)
		} else if s.staleSecrets.Has(name) {
			s.staleSecrets.Delete(name)
			// It may be as it was, and so not have been published. A gateway that kept an older version needs it.
			for inbox := range s.inboxes {
				inbox.noteKnownLocked(Key{Secret, name}, urgent)
			}
		}
	}
}

// IsStale reports what SetStale last said of a secret.
func (s *Store) IsStale(secret string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.staleSecrets.Has(secret)
}
