package host

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	infrav1 "github.com/hostlab/cluster-api-provider-hostlab/api/v1beta1"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/outcome"
	"github.com/hostlab/cluster-api-provider-hostlab/internal/redfish"
)

const (
	// inventoryLifetime is long because an inventory costs dozens of requests. The power state costs one.
	inventoryLifetime = time.Hour

	// The API server refuses a status that exceeds these.
	maxText, maxHint, maxItems = 256, 1024, 256
)

// Survey returns what the BMC last said of its server, and has it asked again when that is due.
func (w *Worker) Survey() (redfish.Inventory, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	inFull := !w.clock.Now().Before(w.inventoryDue)
	// A step ends by reading the power too.
	known := w.survey != nil && w.survey.err == nil && !inFull && w.clock.Since(w.powerAt) < resultLifetime
	if w.isDue(w.survey) && !known {
		w.survey = w.start("", w.survey, w.changed, func(ctx context.Context, driver *redfish.Client) (time.Duration, error) {
			return resultLifetime, w.read(ctx, driver, inFull)
		})
	}
	switch {
	case w.survey.err != nil:
		return redfish.Inventory{}, w.survey.err
	case w.inventory == nil:
		return redfish.Inventory{}, outcome.Waiting(infrav1.WaitingForBMCReason, "waiting for the BMC to describe its server")
	}
	return *w.inventory, nil
}

func (w *Worker) read(ctx context.Context, driver *redfish.Client, inFull bool) (err error) {
	var found redfish.Inventory
	if inFull {
		found, err = driver.Inventory(ctx)
	} else {
		found.PowerState, err = driver.PowerState(ctx)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err() // The settings have changed, so this may be another server's answer.
	}
	w.power, w.powerAt = found.PowerState, w.clock.Now()
	switch {
	case err != nil:
		w.inventoryDue = time.Time{}
		// After a step, the last survey's power state is lost too, and the next poll may be minutes away.
		if w.survey != nil && !w.survey.running && w.survey.err == nil {
			w.survey.repeatAt = time.Time{}
		}
	case inFull:
		w.inventory, w.inventoryAt = &found, w.clock.Now()
		w.inventoryDue = w.clock.Now().Add(inventoryLifetime)
		if found.Partial || found.BootMethod == "" {
			w.inventoryDelay = min(max(2*w.inventoryDelay, resultLifetime), inventoryLifetime)
			w.inventoryDue = w.clock.Now().Add(w.inventoryDelay)
		} else {
			w.inventoryDelay = 0
		}
	}
	return err
}

// Report puts an inventory into the status of its host.
func Report(host *infrav1.HostlabHost, found redfish.Inventory) {
	host.Status.BMC = infrav1.BMCStatus{
		System:     clip(found.System, maxText),
		Model:      clip(found.BMCModel, maxText),
		Firmware:   clip(found.BMCFirmware, maxText),
		BootMethod: infrav1.BootMethod(found.BootMethod),
		BootHint:   clip(found.BootHint, maxHint),
	}
	hardware := &infrav1.Hardware{
		Vendor:       clip(found.Vendor, maxText),
		Model:        clip(found.Model, maxText),
		Identity:     clip(found.Identity, maxText),
		Architecture: infrav1.Architecture(found.Architecture),
		CPUs:         int32(found.CPU.Threads),
		Memory:       size(found.MemoryBytes),
	}
	for _, mac := range found.MACAddresses[:min(len(found.MACAddresses), maxItems)] {
		hardware.NICs = append(hardware.NICs, infrav1.HostNIC{MACAddress: mac})
	}
	for _, disk := range found.Disks[:min(len(found.Disks), maxItems)] {
		hardware.Disks = append(hardware.Disks, infrav1.HostDisk{Model: clip(disk.Model, maxText), Serial: clip(disk.SerialNumber, maxText), Size: size(disk.SizeBytes)})
	}
	// A machine's MACs go by their place in this list.
	if known := host.Status.Hardware; found.Partial && known != nil && known.Identity == hardware.Identity && len(known.NICs) > len(hardware.NICs) {
		hardware.NICs = known.NICs
	}
	merge(hardware, host.Status.Inspection)
	host.Status.Hardware, host.Status.DPU = hardware, cardStatus(found.Card)
}

// Architecture is that of the host's spec, else what its BMC reported, else amd64.
func Architecture(host *infrav1.HostlabHost) infrav1.Architecture {
	return cmp.Or(host.Spec.Architecture, ptr.Deref(host.Status.Hardware, infrav1.Hardware{}).Architecture, infrav1.ArchitectureAMD64)
}

// Check says why the server that was found cannot serve as the host, if so.
func Check(host *infrav1.HostlabHost, found redfish.Inventory) error {
	pinned := host.Spec.Identity
	if pinned != "" && pinned != found.Identity && !strings.EqualFold(pinned, found.UUID) {
		return outcome.Blocked(infrav1.WrongSystemReason, "the server at this address is %q, not %q: correct spec.bmc.address, or remove spec.identity to enrol it", found.Identity, pinned)
	}
	if found.Card == nil && host.Spec.DPU != (infrav1.DPU{}) {
		return outcome.Blocked(infrav1.InvalidSpecReason, "spec.dpu is for a BlueField, and this is a %.64q: give the address of the card's own BMC, or remove spec.dpu", found.Model)
	}
	if found.Partial && host.Spec.BootMACAddress == "" && host.Spec.Usage != infrav1.HostExternal {
		return outcome.Waiting(infrav1.WaitingForBMCReason, "the BMC described only part of its server, so NICs may be missing: %s; "+
			"hostlab will ask again, or set spec.bootMACAddress to go on", strings.Join(found.Warnings, "; "))
	}
	if found.BootMethod == "" && host.Spec.Usage != infrav1.HostExternal {
		return outcome.Blocked(infrav1.NotSupportedReason, "the BMC cannot boot an ISO: %s", strings.Join(found.Warnings, "; "))
	}
	return nil
}

// bootModeOf returns the mode to pin, or "" if the BMC reports none that is known.
func bootModeOf(found redfish.Inventory) infrav1.BootMode {
	if slices.Contains([]redfish.BootMode{redfish.ModeUEFI, redfish.ModeLegacy}, found.BootMode) {
		return infrav1.BootMode(found.BootMode)
	}
	return ""
}

// PinBootMode has spec.bootMode follow the server, unless the user chose it or a machine depends on it.
func PinBootMode(host *infrav1.HostlabHost, found redfish.Inventory) {
	pinned, mode := host.Spec.BootMode, bootModeOf(found)
	switch {
	case pinned != "" && string(pinned) != host.Annotations[infrav1.DetectedBootModeAnnotation]:
		delete(host.Annotations, infrav1.DetectedBootModeAnnotation)
	case mode != "" && (pinned == "" || !Claimed(host)):
		host.Spec.BootMode = mode
		metav1.SetMetaDataAnnotation(&host.ObjectMeta, infrav1.DetectedBootModeAnnotation, string(mode))
	}
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

func size(bytes int64) *resource.Quantity {
	if bytes <= 0 {
		return nil
	}
	return resource.NewQuantity(bytes, resource.BinarySI)
}
