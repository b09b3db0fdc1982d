package services

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/osb"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/records"
)

// Progress receives events, and may be nil.
type Progress = func(kube.Event)

// job carries one instance or binding through a change. The record is written
// before the broker is asked, so that a run that is cut short orphans nothing,
// and the next one carries on from it.
type job struct {
	client   *osb.Client
	store    records.Store
	instance *records.Instance
	// request is the instance's own, or one of its bindings'.
	request *records.Request
	// forget takes request out of the records.
	forget   func(context.Context) error
	subject  string
	progress Progress
}

func newRequest(parameters json.RawMessage) records.Request {
	id := uuid.NewString()
	return records.Request{ID: id, State: records.Creating, Parameters: digest(id, parameters)}
}

func digest(id string, parameters json.RawMessage) string {
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(id), parameters...)))
}

func (j job) target() osb.Target {
	target := osb.Target{ServiceID: j.instance.ServiceID, PlanID: j.instance.PlanID, InstanceID: j.instance.ID}
	if j.request != &j.instance.Request {
		target.BindingID = j.request.ID
	}
	return target
}

func (j job) report(kind kube.EventKind, message string) {
	kube.Options{Progress: j.progress}.Report(kind, j.subject, message)
}

// working returns a func that reports each new thing that the broker says.
func (j job) working() func(string) {
	var last string
	return func(message string) {
		if message != last {
			last = message
			j.report(kube.Working, message)
		}
	}
}

// save records what the broker has done, even if the command is being interrupted.
func (j job) save(ctx context.Context, state records.State, operation, message string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	j.request.State, j.request.Operation, j.request.Message = state, operation, message
	return j.store.Save(ctx, j.instance)
}

// settle records a failure that the broker reported, and passes any error on.
func (j job) settle(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*osb.Failure](err); ok {
		return errors.Join(err, j.save(ctx, records.Failed, "", failure.Error()))
	}
	return err
}

// create asks for the instance or binding, or resumes waiting for it. first is
// true if the broker cannot have heard of it. The caller records it as ready.
func (j job) create(ctx context.Context, place osb.Place, parameters json.RawMessage, first bool) (osb.Reply, error) {
	if first {
		if err := j.store.Save(ctx, j.instance); err != nil {
			return osb.Reply{}, err
		}
	}
	reply := osb.Reply{Pending: true, Operation: j.request.Operation}
	if reply.Operation == "" {
		j.report(kube.Working, "asking the broker")
		var err error
		if reply, err = j.client.Create(ctx, j.target(), place, parameters); first && osb.Rejected(err) {
			return reply, errors.Join(err, j.forget(ctx))
		} else if err != nil {
			return reply, fmt.Errorf("%w; it stays on record, so the same command resumes it", err)
		}
		if reply.DashboardURL != "" {
			j.instance.DashboardURL = reply.DashboardURL
		}
		if !reply.Pending {
			return reply, nil
		}
		if err := j.save(ctx, records.Creating, reply.Operation, ""); err != nil {
			return reply, err
		}
	}
	return reply, j.settle(ctx, j.client.AwaitCreate(ctx, j.target(), reply.Operation, j.working()))
}

// delete has the broker remove the instance or binding. The caller forgets it.
func (j job) delete(ctx context.Context) error {
	before := *j.request
	if before.State == records.Creating && before.Operation != "" {
		// A broker cannot delete what it is still making, however that ends.
		err := j.client.AwaitCreate(ctx, j.target(), before.Operation, j.working())
		if _, ended := errors.AsType[*osb.Failure](err); err != nil && !ended {
			return err
		}
	}
	if before.State != records.Deleting {
		if err := j.save(ctx, records.Deleting, "", ""); err != nil {
			return err
		}
	}
	if j.request.Operation == "" {
		j.report(kube.Working, "asking the broker")
		reply, err := j.client.Delete(ctx, j.target())
		if osb.Rejected(err) {
			return errors.Join(err, j.save(ctx, before.State, before.Operation, before.Message))
		}
		if err != nil || !reply.Pending {
			return err
		}
		if err := j.save(ctx, records.Deleting, reply.Operation, ""); err != nil {
			return err
		}
	}
	return j.settle(ctx, j.client.AwaitDelete(ctx, j.target(), j.request.Operation, j.working()))
}

// resumable says why a recorded request cannot be carried on with these parameters.
func resumable(request records.Request, parameters json.RawMessage, undo string) error {
	switch {
	case request.State == records.Failed:
		return fmt.Errorf("its last operation ended badly (%s); %s it first", request.Message, undo)
	case request.State == records.Deleting:
		return fmt.Errorf("it is being deleted; %s it again to finish that first", undo)
	case request.Parameters != digest(request.ID, parameters):
		return fmt.Errorf("it exists with other parameters; choose another name, or %s it first", undo)
	}
	return nil
}
