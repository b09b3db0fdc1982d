// A module of its own, so that Istio's very large one stays out of the product's.
module github.com/clusterkit/clusterkit/scripts/charts

go 1.26.8

require istio.io/istio v0.0.0-20260827124520-eed52ebb66ad
