package stack

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/config"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// A template cannot change, so one that replaces another is named for its content.
var contentSuffix = regexp.MustCompile(`-[0-9a-f]{8}$`)

// suffixedTemplates returns the live templates that have replaced another, by their stem.
func (b *builder) suffixedTemplates() map[string][]*resource.Object {
	firstNames := map[string]bool{}
	for _, group := range b.Groups {
		firstNames[group.Template] = true
	}
	found := map[string][]*resource.Object{}
	for _, o := range b.facts.Live.Sorted() {
		if at := contentSuffix.FindStringIndex(o.ID.Name); at != nil && kinds.Template.Value(o) != nil && !firstNames[o.ID.Name] {
			found[o.ID.Name[:at[0]]] = append(found[o.ID.Name[:at[0]]], o)
		}
	}
	return found
}

// chooseTemplate keeps a live template that has the wanted content, whatever its name.
func (b *builder) chooseTemplate(group config.Group, suffixed []*resource.Object) *resource.Object {
	first := kinds.Template.ID(b.Project, resource.Global, group.Template)
	candidates := slices.Clone(suffixed)
	if live := b.facts.Live[first]; live != nil {
		candidates = append(candidates, live)
	}
	b.checkImage(group)
	if len(candidates) == 0 {
		return b.template(group, first, b.newestImage(group))
	}
	// The one in use goes first: it has the image to keep.
	for _, id := range slices.Backward(ManagerIDs(b.Cluster, group)) {
		if i := slices.Index(candidates, b.facts.Live[TemplateOf(b.facts.Live[id])]); i > 0 {
			candidates[0], candidates[i] = candidates[i], candidates[0]
		}
	}
	for _, live := range candidates {
		if want := b.template(group, live.ID, b.imageFor(group, live)); len(kinds.Template.Compare(want, live)) == 0 {
			return want
		}
	}

	current := candidates[0]
	image := b.imageFor(group, current)
	if !b.is(current.ID, resource.Ours) && (!b.options.IncludeUnmarked || !b.is(current.ID, resource.Unmarked)) {
		// Not ours to replace. Under its own name, it is reported or refused.
		return b.template(group, current.ID, image)
	}
	if isFamily(image) {
		image = b.newestImage(group)
	}
	content := sha256.New()
	for _, field := range kinds.Template.Compare(b.template(group, first, image), nil) {
		_, _ = fmt.Fprintf(content, "%q %q %q\n", first.Name, field.Field, field.New)
	}
	next := b.template(group, kinds.Template.ID(b.Project, resource.Global, fmt.Sprintf("%s-%.4x", group.TemplateStem(), content.Sum(nil))), image)
	next.Succeeds = current.ID
	return next
}

// TemplateOf returns the template that a group runs, or the zero ID for anything else.
func TemplateOf(group *resource.Object) resource.ID {
	if manager := kinds.Group.Value(group); manager != nil {
		return resource.ParseLink(manager.GetInstanceTemplate())
	}
	return resource.ID{}
}

// ImageOf returns the image or family that a template names.
func ImageOf(template *resource.Object) resource.ID {
	return resource.ParseLink(kinds.BootDisk(kinds.Template.Value(template)).GetSourceImage())
}

func isFamily(image resource.ID) bool { return strings.HasPrefix(image.Name, "family/") }

func (b *builder) newestImage(group config.Group) resource.ID {
	name := cmp.Or(b.facts.Images[group.Image].GetName(), group.Image.Name)
	return resource.ID{Project: group.Image.Project, Scope: resource.Global, Collection: "images", Name: name}
}

// imageFor keeps a live template's member of the wanted family, so that a new release of the image changes nothing.
func (b *builder) imageFor(group config.Group, live *resource.Object) resource.ID {
	newest, running := b.newestImage(group), ImageOf(live)
	wantsFamily := group.Image.Family || newest.Name != group.Image.Name
	inFamily := running.Name == "family/"+group.Image.Name || b.facts.Running[running].GetFamily() == group.Image.Name
	if wantsFamily && inFamily && running.Project == newest.Project && !b.options.UpgradeImages {
		return running
	}
	return newest
}

func (b *builder) checkImage(group config.Group) {
	image := b.facts.Images[group.Image]
	uefi := func(feature *pb.GuestOsFeature) bool { return feature.GetType() == "UEFI_COMPATIBLE" }
	switch {
	case image == nil:
		b.problem(CheckImage, "'gcloud compute images list --project "+group.Image.Project+"' shows those that exist",
			"project %s has no image or image family named %s", group.Image.Project, group.Image.Name)
	case group.DiskSizeGB < image.GetDiskSizeGb():
		b.problem(CheckImage, "make the disk larger", "the image %s needs a disk of %d GB, and group %s has %d",
			image.GetName(), image.GetDiskSizeGb(), group.Name, group.DiskSizeGB)
	case group.Shielded && !slices.ContainsFunc(image.GetGuestOsFeatures(), uefi):
		b.problem(CheckImage, "choose an image that is UEFI_COMPATIBLE", "the image %s cannot boot the shielded VMs of group %s", image.GetName(), group.Name)
	}
}

func (b *builder) template(group config.Group, id, image resource.ID) *resource.Object {
	nic := &pb.NetworkInterface{Network: new(NetworkID(b.Cluster).Link())}
	if !b.subnet.IsZero() {
		nic.Subnetwork = new(b.subnet.Link())
	}
	if group.ExternalIP {
		nic.AccessConfigs = []*pb.AccessConfig{{Name: new("external-nat"), Type: new("ONE_TO_ONE_NAT")}}
	}
	properties := &pb.InstanceProperties{
		MachineType: &group.MachineType, CanIpForward: new(false), Labels: group.Labels,
		Disks: []*pb.AttachedDisk{{
			AutoDelete: new(true), Boot: new(true), Mode: new("READ_WRITE"), Type: new("PERSISTENT"),
			InitializeParams: &pb.AttachedDiskInitializeParams{DiskSizeGb: &group.DiskSizeGB, DiskType: &group.DiskType, SourceImage: new(image.Link())},
		}},
		Metadata:          &pb.Metadata{},
		NetworkInterfaces: []*pb.NetworkInterface{nic},
		Scheduling:        &pb.Scheduling{AutomaticRestart: new(true)},
		ServiceAccounts:   []*pb.ServiceAccount{{Email: &group.ServiceAccount, Scopes: group.Scopes}},
		Tags:              &pb.Tags{Items: slices.Sorted(slices.Values(group.Tags))},
	}
	for _, key := range slices.Sorted(maps.Keys(group.Metadata)) {
		properties.Metadata.Items = append(properties.Metadata.Items, &pb.Items{Key: &key, Value: new(group.Metadata[key])})
	}
	if group.Spot {
		properties.Scheduling = &pb.Scheduling{
			ProvisioningModel: new("SPOT"), InstanceTerminationAction: new("STOP"), AutomaticRestart: new(false), OnHostMaintenance: new("TERMINATE"),
		}
	}
	if group.Shielded {
		properties.ShieldedInstanceConfig = &pb.ShieldedInstanceConfig{
			EnableSecureBoot: new(true), EnableVtpm: new(true), EnableIntegrityMonitoring: new(true),
		}
	}
	return kinds.Template.Want(id, &pb.InstanceTemplate{Name: &id.Name, Description: b.mark, Properties: properties})
}
