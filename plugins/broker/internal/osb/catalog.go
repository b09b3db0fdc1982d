package osb

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Service is something that a broker can provision.
type Service struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Bindable    bool   `json:"bindable"`
	Plans       []Plan `json:"plans"`
}

// Plan is one size or tier of a service.
type Plan struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
	// Bindable overrides the service's, if set.
	Bindable *bool `json:"bindable,omitempty"`
	Schemas  struct {
		Instance actions `json:"service_instance,omitzero"`
		Binding  actions `json:"service_binding,omitzero"`
	} `json:"schemas,omitzero"`
}

type actions struct {
	Create struct {
		Parameters json.RawMessage `json:"parameters,omitempty"`
	} `json:"create,omitzero"`
}

// Catalog returns the broker's services, sorted by name.
func (c *Client) Catalog(ctx context.Context) ([]Service, error) {
	// The list is read in a second step, to tell a missing one from an empty one.
	var catalog struct{ Services json.RawMessage }
	if _, err := c.do(ctx, request{method: http.MethodGet, path: []string{"catalog"}}, &catalog); err != nil {
		return nil, fmt.Errorf("fetching the catalog: %w", err)
	}
	var services []Service
	if err := json.Unmarshal(catalog.Services, &services); err != nil {
		return nil, fmt.Errorf("%s did not answer as a service broker does: no list of services: %w", c.endpoint.URL, err)
	}
	slices.SortFunc(services, func(a, b Service) int { return strings.Compare(a.Name, b.Name) })
	return append([]Service{}, services...), nil
}

// FindService picks a service by name or id.
func FindService(services []Service, name string) (Service, error) {
	var names []string
	for _, service := range services {
		if service.Name == name || service.ID == name {
			return service, nil
		}
		names = append(names, service.Name)
	}
	if len(names) == 0 {
		return Service{}, fmt.Errorf("there is no service %q: the catalog is empty", name)
	}
	return Service{}, fmt.Errorf("there is no service %q; the catalog has %s", name, strings.Join(names, ", "))
}

// FindPlan picks a plan by name or id. A service's only plan needs no name.
func (s Service) FindPlan(name string) (Plan, error) {
	var names []string
	for _, plan := range s.Plans {
		if plan.Name == name || plan.ID == name || name == "" && len(s.Plans) == 1 {
			return plan, nil
		}
		names = append(names, plan.Name)
	}
	if name == "" {
		return Plan{}, fmt.Errorf("service %s has several plans; choose one of %s with --plan", s.Name, strings.Join(names, ", "))
	}
	return Plan{}, fmt.Errorf("service %s has no plan %q; it has %s", s.Name, name, strings.Join(names, ", "))
}

// CanBind reports whether instances of plan take bindings.
func (s Service) CanBind(plan Plan) bool {
	if plan.Bindable != nil {
		return *plan.Bindable
	}
	return s.Bindable
}

// InstanceSchema describes the parameters for provisioning.
func (p Plan) InstanceSchema() Schema { return Schema(p.Schemas.Instance.Create.Parameters) }

// BindingSchema describes the parameters for binding.
func (p Plan) BindingSchema() Schema { return Schema(p.Schemas.Binding.Create.Parameters) }
