package config

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterkit/clusterkit/internal/varsfile"
)

const defaultHealthPath = "/healthz"

// poolAccess is who must get through the firewall for a target pool to work.
type poolAccess struct {
	group      string
	ports      []portSpan
	sources    []string
	healthPort int64
}

func (r *resolver) dns() {
	doc, c := r.doc, r.cluster
	if doc.DNS == nil {
		return
	}
	c.DNSZone = nameFormat.of(doc.DNS.Zone)
	c.DNSTTL = between(doc.DNS.TTL.or(300), 1, math.MaxInt32)
	switch {
	case doc.DNS.Domain.value != "":
		c.Domain = hostOf(doc.DNS.Domain)
	case !doc.API.Host.set && (doc.Internal == nil || !doc.Internal.Host.set) && (doc.Router == nil || !doc.Router.Host.set):
		doc.DNS.Domain.at.Errorf("required, unless a balancer has a host")
	}
}

// host returns a balancer's host name, which by default is a label in the domain.
func (r *resolver) host(s setting[string], label string) string {
	domain := r.cluster.Domain
	if !s.set && domain == "" {
		return ""
	}
	host := hostOf(s.or(r.scope() + label + "." + domain))
	switch {
	case host == "":
	case domain != "" && host != domain && !strings.HasSuffix(host, "."+domain):
		s.at.Errorf("%s is outside the DNS zone's domain, %s", host, domain)
	case r.hosts[host]:
		s.at.Errorf("another balancer has the host name %s", host)
	}
	r.hosts[host] = true
	return host
}

func (r *resolver) balancers() {
	doc, c := r.doc, r.cluster
	timeout := doc.API.Timeout.or(2 * time.Minute)
	if d := timeout.value; d < time.Second || d%time.Second != 0 || d > math.MaxInt32*time.Second {
		timeout.at.Errorf("%s is not valid; want whole seconds, from 1 to %d", d, math.MaxInt32)
	}
	c.API = ProxyBalancer{
		Address:     r.fixedName("master-ssl-lb-ip"),
		HealthCheck: r.fixedName("master-ssl-lb-health-check"),
		Backend:     r.fixedName("master-ssl-lb-backend"),
		Proxy:       r.fixedName("master-ssl-lb-target"),
		Rule:        r.fixedName("master-ssl-lb-rule"),
		PortName:    r.fixedName("port-name-master"),
		Port:        portOf(doc.API.Port.or(443)),
		BackendPort: portOf(doc.API.BackendPort.or(8443)),
		HealthPath:  pathFormat.of(doc.API.HealthPath.or(defaultHealthPath)),
		Timeout:     timeout.value,
		Host:        r.host(doc.API.Host, "api"),
	}
	if doc.Internal != nil {
		s := *doc.Internal
		s.Ports = s.Ports.or([]string{strconv.Itoa(min(max(int(c.API.BackendPort), 1), maxPort))})
		s.HealthPort = s.HealthPort.or(8080)
		c.Internal, r.internal = r.pool("master", "api-int", r.controlPlane(), s)
	}
	if doc.Router != nil {
		s := doc.Router.poolSection
		s.Ports, s.HealthPort = s.Ports.or([]string{"80", "443"}), s.HealthPort.or(1936)
		s.Host.value = strings.TrimPrefix(s.Host.value, "*.")
		r.checkGroup(doc.Router.Group.at, doc.Router.Group.value)
		c.Router, r.router = r.pool("router", "apps", doc.Router.Group.value, s)
	}
}

func (r *resolver) pool(role, label, group string, s poolSection) (*PoolBalancer, *poolAccess) {
	pool := &PoolBalancer{
		Address:     r.fixedName(role + "-network-lb-ip"),
		HealthCheck: r.fixedName(role + "-network-lb-health-check"),
		Pool:        r.fixedName(role + "-network-lb-pool"),
		Rule:        r.fixedName(role + "-network-lb-rule"),
		Group:       group,
		HealthPort:  portOf(s.HealthPort),
		HealthPath:  pathFormat.of(s.HealthPath.or(defaultHealthPath)),
		Host:        r.host(s.Host, label),
	}
	access := &poolAccess{group: group, sources: rangesOf(s.Sources.or([]string{anywhere})), healthPort: s.HealthPort.value}
	if len(s.Ports.value) == 0 {
		s.Ports.at.Errorf("want at least one port")
	}
	// A forwarding rule has one range, so it spans the ports and the firewall picks them out.
	all := portSpan{first: maxPort}
	for _, text := range s.Ports.value {
		if span, ok := parsePorts(s.Ports.at, text); ok {
			access.ports = append(access.ports, span)
			all = portSpan{min(all.first, span.first), max(all.last, span.last)}
		}
	}
	if all.String() != allPorts {
		pool.PortRange = all.String()
	}
	return pool, access
}

func (r *resolver) controlPlane() string {
	for _, g := range r.cluster.Groups {
		if g.ControlPlane {
			return g.Name
		}
	}
	return ""
}

func (r *resolver) checkGroup(at varsfile.Value, name string) {
	var names []string
	for _, g := range r.cluster.Groups {
		names = append(names, g.Name)
	}
	switch {
	case len(names) == 0 || slices.Contains(names, name):
	case name == "":
		at.Errorf("required; want one of %s", strings.Join(names, ", "))
	default:
		at.Errorf("there is no group %.100q; want one of %s", name, strings.Join(names, ", "))
	}
}
