# A template. `make dist` fills in the version and adds a platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: mesh
spec:
  version: "@VERSION@"
  shortDescription: Install, upgrade and remove Istio
  description: |
    Installs Istio's own Helm charts as ordinary releases, after checking the
    cluster, and explains what a stuck install is waiting for. It also does
    canary upgrades, add-ons, and a clean removal.
  caveats: |
    For tab completion through kubectl 1.26 or later, run this once:

      kubectl mesh completion install

    It writes kubectl_complete-mesh beside the plugin. krew does not remove
    that file when it uninstalls the plugin.
  platforms:
