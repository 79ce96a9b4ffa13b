// Package outside plays the services that the shop calls, in memory: the
// auditors' journal, the carrier and the mail service.
package outside

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/modulith/modulith/cmd/demo/shop/mail"
)

// Service is any one of them. Like the real ones it drops a request whose id it
// has seen, and it can fail. The zero value works, and is safe for concurrent use.
type Service struct {
	mu       sync.Mutex
	fault    func() error
	numbers  map[uuid.UUID]int
	accepted []string
}

// Append implements the journal.
func (s *Service) Append(_ context.Context, id uuid.UUID, entry string) error {
	_, err := s.accept(id, entry)
	return err
}

// Book implements the carrier.
func (s *Service) Book(_ context.Context, id uuid.UUID, sku string, quantity int) (string, error) {
	number, err := s.accept(id, fmt.Sprintf("%d x %s", quantity, sku))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("PARCEL-%04d", number), nil
}

// Send implements the mail service. No address in the domain .invalid exists.
func (s *Service) Send(_ context.Context, id uuid.UUID, to, subject string) error {
	if strings.HasSuffix(to, ".invalid") {
		return fmt.Errorf("the mail server answered 550 5.1.1: %w", mail.ErrNoMailbox)
	}
	_, err := s.accept(id, subject)
	return err
}

// Fail has each request ask fault for its error, until Mend.
func (s *Service) Fail(fault func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Mend ends the failures.
func (s *Service) Mend() { s.Fail(nil) }

// Accepted describes the requests that took effect, in their order.
func (s *Service) Accepted() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.accepted)
}

func (s *Service) accept(id uuid.UUID, request string) (number int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		if err := s.fault(); err != nil {
			return 0, err
		}
	}
	if s.numbers == nil {
		s.numbers = map[uuid.UUID]int{}
	}
	if s.numbers[id] == 0 {
		s.accepted = append(s.accepted, request)
		s.numbers[id] = len(s.accepted)
	}
	return s.numbers[id], nil
}
