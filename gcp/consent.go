package gcp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterkit/clusterkit/gcp/internal/engine"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
	"github.com/clusterkit/clusterkit/gcp/internal/stack"
)

// Consent is a kind of loss that the user agrees to. Its value is the command line's flag.
type Consent string

// The losses that need consent of their own.
const (
	AllowDestroy         Consent = "--allow-destroy"
	IncludeControlPlane  Consent = "--include-control-plane"
	DeleteBucketContents Consent = "--delete-bucket-contents"
)

// Need is one reason why a plan takes a consent.
type Need struct {
	Consent Consent `json:"flag"`
	Reason  string  `json:"reason"`
}

const controlPlaneLoss = "%s is the control plane: the disks of the VMs that go, etcd's among them, are lost"

func (c *Client) needsOf(ctx context.Context, p *Plan) ([]Need, error) {
	needs := []Need{}
	for _, change := range p.engine.Changes {
		if !change.Loses() {
			continue
		}
		// To destroy is to ask for these losses.
		if !p.Destroy {
			fate := map[engine.Action]string{engine.Delete: "be deleted", engine.Replace: "be replaced", engine.Update: "shrink"}[change.Action]
			needs = append(needs, Need{AllowDestroy, fmt.Sprintf("%s would %s", change.Live, fate)})
			if stack.IsControlPlane(p.target.Cluster, change.Live) {
				needs = append(needs, Need{IncludeControlPlane, fmt.Sprintf(controlPlaneLoss, change.Live)})
			}
		}
		if kinds.Bucket.Value(change.Live) != nil {
			full, err := kinds.HasObjects(ctx, c.api, change.Live.ID)
			if err != nil {
				return nil, fmt.Errorf("cannot tell whether %s is empty: %w", change.Live, err)
			}
			if full {
				needs = append(needs, Need{DeleteBucketContents, fmt.Sprintf("%s holds objects", change.Live)})
			}
		}
	}
	if p.setsFirstExpiry() {
		needs = append(needs, Need{AllowDestroy, "the cluster exists and has no expiry; with one, 'sweep' will destroy it"})
	}
	return needs, nil
}

// setsFirstExpiry does not count the address alone as a cluster: a first apply may have been killed before its label.
func (p *Plan) setsFirstExpiry() bool {
	if !p.options.setsExpiry() {
		return false
	}
	address := stack.APIAddressID(p.target.Cluster)
	if _, readable := parseExpiry(stack.ExpiryOf(p.facts.Live[address])); readable {
		return false
	}
	return slices.ContainsFunc(p.engine.Changes, func(c *engine.Change) bool {
		return c.Live != nil && c.Live.ID != address && c.Live.StandingFor(p.target.Owner) != resource.Borrowed
	})
}

// unmet returns an error that lists each need that has no consent.
func unmet(needs []Need, given []Consent) error {
	var missing []error
	for _, need := range needs {
		if !slices.Contains(given, need.Consent) {
			missing = append(missing, fmt.Errorf("%s is needed: %s", need.Consent, need.Reason))
		}
	}
	return errors.Join(missing...)
}

// warnOfLosses speaks even with consent, because a flag may have sat in a pipeline for months.
func (c *Client) warnOfLosses(needs []Need) {
	for _, need := range needs {
		if need.Consent == IncludeControlPlane {
			c.warn(need.Reason)
		}
	}
}
