package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	leaseName     = "kubectl-mesh"
	leaseDuration = 15 * time.Second
	renewEvery    = 2 * time.Second
	// clockSkew is how far another machine's clock may be behind ours.
	clockSkew = time.Minute
)

var (
	errLockLost = errors.New("another run has taken the lock, as this one could not renew it; run this again when that has ended")
	runName     = regexp.MustCompile(`^[a-z0-9]+$`)
)

// lock tells a live run from a killed one. The holder renews a Lease, which any machine
// can watch. It also locks a file, so that its own machine need not wait for the Lease to lapse.
type lock struct {
	leases typedcoordinationv1.LeaseInterface
	run    string
	lost   context.CancelCauseFunc

	// left is the Lease of a run that is known to have ended.
	left *coordinationv1.Lease
	file *flock.Flock
	// stop ends the renewals, and returns the Lease's UID.
	stop func() types.UID
}

func newLock(leases typedcoordinationv1.LeaseInterface, run string) *lock {
	return &lock{leases: leases, run: run, file: flock.New(lockFile(run))}
}

func (l *lock) held() bool { return l.stop != nil }

func lockFile(run string) string { return filepath.Join(os.TempDir(), "kubectl-mesh-"+run+".lock") }

func holder(lease *coordinationv1.Lease) string {
	if run := lease.Labels[runLabel]; runName.MatchString(run) {
		return run
	}
	return "unknown"
}

// free fails if a live run holds the lock.
func (l *lock) free(ctx context.Context) (err error) {
	l.left, err = l.abandoned(ctx)
	return err
}

// abandoned returns the Lease that a killed run left, or nil if there is none. A live run's is an error.
func (l *lock) abandoned(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := l.leases.Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the lock: %w", err)
	}
	busy := fmt.Errorf("another run is changing this mesh: %s", ptr.Deref(lease.Spec.HolderIdentity, "it has no name"))
	file := flock.New(lockFile(holder(lease)), flock.SetFlag(os.O_RDONLY))
	if free, err := file.TryRLock(); err == nil && free {
		return lease, file.Close()
	} else if err == nil {
		return nil, busy
	}
	left := min(leaseDuration, time.Until(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Add(leaseDuration+clockSkew)))
	if left <= 0 || l.left != nil && l.left.ResourceVersion == lease.ResourceVersion {
		return lease, nil
	}
	changes, err := l.leases.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + leaseName, ResourceVersion: lease.ResourceVersion})
	if err != nil {
		return nil, fmt.Errorf("watching the lock: %w", err)
	}
	defer changes.Stop()
	select {
	case change := <-changes.ResultChan():
		if change.Type == watch.Deleted {
			return nil, nil
		}
		return nil, busy
	case <-time.After(left):
		return lease, nil
	}
}

func (l *lock) acquire(ctx context.Context) error {
	err := l.free(ctx)
	if err == nil {
		err = l.release(ctx)
	}
	if err != nil {
		return err
	}
	// Without the file, others just fall back on the Lease.
	if locked, _ := l.file.TryLock(); !locked {
		_ = os.Remove(l.file.Path())
	}
	host, _ := os.Hostname()
	now := metav1.NowMicro()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: leaseName, Labels: map[string]string{FormatLabel: Format, runLabel: l.run}},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new(fmt.Sprintf("process %d on %s", os.Getpid(), host)),
			LeaseDurationSeconds: new(int32(leaseDuration.Seconds())),
			AcquireTime:          &now,
			RenewTime:            &now,
		},
	}
	if lease, err = l.leases.Create(ctx, lease, metav1.CreateOptions{}); err != nil {
		_, _ = l.file.Close(), os.Remove(l.file.Path())
		if apierrors.IsAlreadyExists(err) {
			return errors.New("another run has just started to change this mesh; run this again when that has ended")
		}
		return fmt.Errorf("taking the lock: %w", err)
	}
	renewals, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go l.renew(renewals)
	l.stop = func() types.UID { cancel(); return lease.UID }
	return nil
}

// renew keeps the Lease until ctx ends, or another run takes it.
func (l *lock) renew(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewEvery):
		}
		current, err := l.leases.Get(ctx, leaseName, metav1.GetOptions{})
		if ctx.Err() == nil && (apierrors.IsNotFound(err) || err == nil && holder(current) != l.run) {
			l.lost(errLockLost)
			return
		}
		// A renewal that fails is tried again, several times before the Lease lapses.
		if err == nil {
			current.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = l.leases.Update(ctx, current, metav1.UpdateOptions{})
		}
	}
}

// release deletes this run's Lease, or the one that a killed run left.
func (l *lock) release(ctx context.Context) error {
	var run string
	var same *metav1.DeleteOptions
	switch {
	case l.held():
		run, same = l.run, metav1.NewPreconditionDeleteOptions(string(l.stop()))
	case l.left != nil:
		run, same = holder(l.left), metav1.NewRVDeletionPrecondition(l.left.ResourceVersion)
	default:
		return nil
	}
	l.stop, l.left = nil, nil
	err := l.leases.Delete(ctx, leaseName, *same)
	_ = l.file.Close()
	// If the Lease stays, so does the file, which tells the next run that this one is over.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("freeing the lock: %w", err)
	}
	_ = os.Remove(lockFile(run))
	return nil
}
