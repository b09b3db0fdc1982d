package broker

import (
	"github.com/clusterkit/clusterkit/plugins/broker/internal/osb"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/services"
)

type (
	// Client provisions and binds through one broker, and records it in a cluster.
	Client = services.Broker
	// Address says which broker a Client talks to.
	Address = services.Address
	// Service is an entry in a broker's catalog.
	Service = osb.Service
	// Schema describes the parameters of a service's plan.
	Schema = osb.Schema
	// Order is a request for an Instance.
	Order = services.Order
	// Instance is a provisioned service.
	Instance = services.Instance
	// BindingName names a set of credentials for an Instance.
	BindingName = services.BindingName
	// Parameters are what a user passes to a plan.
	Parameters = services.Parameters
)

// NewClient checks an address and reads its files. It makes no request.
func NewClient(address Address) (*Client, error) { return services.New(address) }

// CheckInstanceName says why an instance cannot have this name.
func CheckInstanceName(name string) error { return services.CheckName(name) }

// FindService picks a service from a catalog by name or id.
func FindService(catalog []Service, name string) (Service, error) {
	return osb.FindService(catalog, name)
}

// ReadParameters reads a YAML or JSON file, if one is named, and then NAME=VALUE pairs.
func ReadParameters(file string, pairs []string) (Parameters, error) {
	return services.ReadParameters(file, pairs)
}
