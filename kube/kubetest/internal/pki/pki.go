// Package pki issues a test cluster's certificates. Its keys are elliptic, because RSA slows start-up.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// A Pair is a certificate and its key, as PEM.
type Pair struct{ Cert, Key []byte }

// An Authority is a self-signed certificate that issues others.
type Authority struct {
	Pair
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority makes a fresh authority.
func NewAuthority() (*Authority, error) {
	return sign(nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: "kubetest"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
}

// User returns a pair that identifies a user in groups.
func (a *Authority) User(name string, groups ...string) (Pair, error) {
	return a.issue(&x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}}, x509.ExtKeyUsageClientAuth)
}

// Server returns a pair that serves a DNS name and addresses.
func (a *Authority) Server(name string, addresses ...net.IP) (Pair, error) {
	return a.issue(&x509.Certificate{DNSNames: []string{name}, IPAddresses: addresses}, x509.ExtKeyUsageServerAuth)
}

func (a *Authority) issue(cert *x509.Certificate, use x509.ExtKeyUsage) (Pair, error) {
	cert.KeyUsage, cert.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{use}
	issued, err := sign(a, cert)
	if err != nil {
		return Pair{}, err
	}
	return issued.Pair, nil
}

func sign(parent *Authority, cert *x509.Certificate) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	signed := &Authority{cert: cert, key: key}
	if parent == nil {
		parent = signed
	}
	certDER, err := x509.CreateCertificate(rand.Reader, cert, parent.cert, key.Public(), parent.key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	signed.Cert = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	signed.Key = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	return signed, nil
}
