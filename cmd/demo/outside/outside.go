// Package outside plays the services that the shop calls, in memory: the
// auditors' journal, the carrier and the mail service.
package outside

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"
)

// Service is any one of them. Like the real ones it drops a request whose id it
// has seen, and it can fail. The zero value works, and is safe for concurrent use.
type Service struct {
	mu       sync.Mutex
	fault    func(request string) error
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

// Send implements the mail service.
func (s *Service) Send(_ context.Context, id uuid.UUID, to, subject string) error {
	_, err := s.accept(id, to+": "+subject)
	return err
}

// Fail makes fault decide which requests fail, until Mend. Its calls never overlap.
func (s *Service) Fail(fault func(request string) error) {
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
		if err := s.fault(request); err != nil {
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
