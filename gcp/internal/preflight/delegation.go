package preflight

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
)

// wrongDelegation only warns: a cluster can be built before its domain is delegated.
func wrongDelegation(ctx context.Context, s *Subject) ([]Finding, error) {
	skipped := func(why string) ([]Finding, error) { return []Finding{{Severity: Skipped, Message: why}}, nil }
	switch {
	case !s.WholeLife:
		return skipped("only 'check' asks public DNS")
	case s.Facts.Zone == nil:
		return skipped("there is no zone to check")
	case s.Facts.Zone.Visibility == "private":
		return skipped("the zone is private")
	case s.LookupNS == nil:
		return skipped("the DNS endpoint is overridden")
	}
	zone := s.Facts.Zone
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	answer, err := s.LookupNS(ctx, zone.DnsName)
	if failure, ok := errors.AsType[*net.DNSError](err); err != nil && (!ok || !failure.IsNotFound) {
		return nil, err
	}
	var served []string
	for _, server := range answer {
		served = append(served, strings.ToLower(server.Host))
	}
	slices.Sort(served)
	wanted := slices.Sorted(slices.Values(zone.NameServers))
	if slices.Equal(served, wanted) {
		return nil, nil
	}
	return []Finding{{
		Severity: Warning,
		Message:  fmt.Sprintf("public DNS gives %s the name servers %v, so the zone's records will not be seen", zone.DnsName, served),
		Remedy:   "at the registrar or in the parent zone, set its NS records to " + strings.Join(wanted, " "),
	}}, nil
}
