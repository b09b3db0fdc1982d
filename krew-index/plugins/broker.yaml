# A template. `make dist` fills in the version and adds a platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: broker
spec:
  version: "@VERSION@"
  shortDescription: Install and operate the Ansible Service Broker
  description: |
    Installs, operates and removes the Ansible Service Broker, and speaks the
    Open Service Broker API to it or to any other broker, with no need for
    Service Catalog.
  caveats: |
    For tab completion through kubectl 1.26 or later, run this once:

      kubectl broker completion install

    It writes kubectl_complete-broker beside the plugin. krew does not remove
    that file when it uninstalls the plugin.
  platforms:
