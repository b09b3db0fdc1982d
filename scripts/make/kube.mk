# A real control plane and Istio's real charts, for tests, demos and benchmarks. See docs/testing.md.
.PHONY: build/testcluster tools-kube charts

build/testcluster:
	go build -ldflags='-s -w' -o $@ ./kube/kubetest/cmd/testcluster

tools-kube: build/testcluster
	build/testcluster tools
	build/testcluster tools -kubernetes 1.21

charts: build/testcluster
	build/testcluster charts build/charts
