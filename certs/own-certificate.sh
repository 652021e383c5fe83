#!/usr/bin/env bash
# Makes a CA and a serving certificate for driftgate with openssl: ca.crt, tls.crt and tls.key in FOLDER.
# The CA's key is thrown away, so renewing means running this again.
set -euo pipefail
namespace=${1:?usage: own-certificate.sh NAMESPACE FOLDER}
folder=${2:?usage: own-certificate.sh NAMESPACE FOLDER}

umask 077
mkdir -p -- "$folder"
cd -- "$folder"
trap 'rm -f ca.key' EXIT
new=(req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365)
openssl "${new[@]}" -subj "/CN=driftgate own CA $(date +%s%N)" -keyout ca.key -out ca.crt
openssl "${new[@]}" -subj /CN=driftgate -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
  -addext "subjectAltName=DNS:driftgate.$namespace.svc" -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth
