package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// lookEvery paces the search for a cause, and keeps quick waits out of the progress display.
	lookEvery    = 500 * time.Millisecond
	rewatchAfter = 250 * time.Millisecond
	servedEvery  = 10 * time.Millisecond
)

// goal is a state that an object should reach.
type goal struct {
	ref Ref
	// name completes "waiting until it is".
	name  string
	judge func(live *unstructured.Unstructured) State
}

// Wait watches objects until all are ready; they need not exist yet. A fault
// that keeps one from it is reported at once, and ends the wait if it outlasts
// opts.Patience. At the deadline, the error says what each is stuck on.
func (c *Cluster) Wait(ctx context.Context, objects []Object, opts Options) error {
	ctx, cancel := opts.begin(ctx)
	defer cancel()
	var goals []goal
	for _, o := range objects {
		goals = append(goals, goal{ref: o.ref(), name: "ready", judge: o.state})
	}
	return c.reachAll(ctx, goals, opts)
}

// awaitDeleted waits until each deleted object has gone, or another has its name.
func (c *Cluster) awaitDeleted(ctx context.Context, changes []Change, opts Options) error {
	var goals []goal
	for _, change := range changes {
		if change.Action != Deleted {
			continue
		}
		if change.isCRD() {
			defer c.kinds.known.Clear()
		}
		goals = append(goals, goal{ref: change.Ref, name: "gone", judge: func(live *unstructured.Unstructured) State {
			if live == nil || change.Before != nil && change.Before.GetUID() != "" && live.GetUID() != change.Before.GetUID() {
				return State{Ready: true}
			}
			return State{Message: whyLingering(live)}
		}})
	}
	return c.reachAll(ctx, goals, opts)
}

var errGaveUp = errors.New("another object failed")

func (c *Cluster) reachAll(ctx context.Context, goals []goal, opts Options) error {
	waiting, giveUp := context.WithCancelCause(withoutWarnings(ctx))
	defer giveUp(nil)
	errs := make([]error, len(goals))
	var group sync.WaitGroup
	for i, g := range goals {
		group.Go(func() {
			if err := c.reach(waiting, g, opts); err != nil && !errors.Is(err, errGaveUp) {
				errs[i] = err
				giveUp(errGaveUp)
			}
		})
	}
	group.Wait()
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return errors.Join(errs...)
}

// sighting is an object's latest state, or why it could not be seen.
type sighting struct {
	live *unstructured.Unstructured
	err  error
}

// reach waits for one goal. The watch alone decides success, so that a slow search for a cause never delays it.
func (c *Cluster) reach(ctx context.Context, g goal, opts Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sightings, diagnoses := make(chan sighting), make(chan diagnosis, 1)
	go c.follow(ctx, g.ref, sightings)
	look := time.NewTimer(lookEvery)
	defer look.Stop()

	var live *unstructured.Unstructured
	state := State{Message: "the server has not answered"}
	t := tracker{subject: g.ref.String(), opts: opts}
	for {
		select {
		case seen := <-sightings:
			if apierrors.IsForbidden(seen.err) || apierrors.IsUnauthorized(seen.err) {
				return fmt.Errorf("watching %s: %w", g.ref, seen.err)
			}
			if seen.err != nil {
				state = State{Message: seen.err.Error()}
				continue
			}
			live, state = seen.live, g.judge(seen.live)
			if state.Failed {
				return fmt.Errorf("%s failed: %s", g.ref, c.diagnose(ctx, live).after(state.Message))
			}
			if state.Ready {
				t.done(g.name)
				return c.awaitServed(ctx, live)
			}
		case <-look.C:
			go func(live *unstructured.Unstructured) { diagnoses <- c.diagnose(ctx, live) }(live)
		case d := <-diagnoses:
			if ctx.Err() == nil && t.hopeless(state, d) {
				return fmt.Errorf("%s is not %s: %s", g.ref, g.name, d.text)
			}
			look.Reset(lookEvery)
		case <-ctx.Done():
			return fmt.Errorf("%s is not %s (%w): %s", g.ref, g.name, context.Cause(ctx), t.last.after(state.Message))
		}
	}
}

// tracker reports how one wait is going, and times its faults.
type tracker struct {
	subject     string
	opts        Options
	shown       string
	last        diagnosis
	faultySince time.Time
}

// hopeless takes the latest findings, and is true once a fault has outlasted our patience.
func (t *tracker) hopeless(state State, d diagnosis) bool {
	if message := "waiting: " + state.Message; message != t.shown {
		t.shown = message
		t.opts.Report(Working, t.subject, message)
	}
	if d.text != "" && d.text != t.last.text {
		kind := Note
		if d.fault {
			kind = Warning
		}
		t.opts.Report(kind, t.subject, d.text)
	}
	if d.fault && !t.last.fault {
		t.faultySince = time.Now()
	}
	t.last = d
	return d.fault && time.Since(t.faultySince) >= cmp.Or(t.opts.Patience, defaultPatience)
}

func (t *tracker) done(outcome string) {
	if t.shown != "" {
		t.opts.Report(Done, t.subject, outcome)
	}
}

// follow sends every state of an object until ctx ends, starting afresh whenever its watch breaks.
func (c *Cluster) follow(ctx context.Context, ref Ref, sightings chan<- sighting) {
	send := func(s sighting) {
		if ctx.Err() != nil {
			return
		}
		select {
		case sightings <- s:
		case <-ctx.Done():
		}
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.listAndWatch(ctx, ref, send); isAbsent(err) {
			send(sighting{})
		} else if err != nil {
			send(sighting{err: err})
		}
	}, rewatchAfter)
}

func (c *Cluster) listAndWatch(ctx context.Context, ref Ref, send func(sighting)) error {
	client, err := c.Resource(ctx, ref)
	if err != nil {
		return err
	}
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", ref.Name).String()}
	list, err := client.List(ctx, options)
	if err != nil {
		return err
	}
	if len(list.Items) == 0 {
		send(sighting{})
	} else {
		send(sighting{live: &list.Items[0]})
	}
	options.ResourceVersion = list.GetResourceVersion()
	watcher, err := client.Watch(ctx, options)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		live, ok := event.Object.(*unstructured.Unstructured)
		switch {
		case !ok || event.Type == watch.Error:
			return nil
		case event.Type == watch.Deleted:
			send(sighting{})
		default:
			send(sighting{live: live})
		}
	}
	return nil
}

// awaitServed covers the moment between a CRD being established and discovery,
// which cannot be watched, listing its kind.
func (c *Cluster) awaitServed(ctx context.Context, live *unstructured.Unstructured) error {
	if live == nil || !RefOf(live).isCRD() {
		return nil
	}
	kind := definedKind(live)
	if strings.HasSuffix(kind.APIVersion, "/") {
		return nil // it serves no version
	}
	for {
		if served, _ := c.Serves(ctx, kind.APIVersion, kind.Kind); served {
			return nil
		}
		select {
		case <-time.After(servedEvery):
		case <-ctx.Done():
			return fmt.Errorf("%s is established, but discovery does not list it: %w", RefOf(live), context.Cause(ctx))
		}
	}
}
