#!/bin/sh
set -eu
# Qt's wheel looks for libraries only in its own folder and the system's.
for qt in "$PREFIX"/lib/python3.??/site-packages/PySide6/Qt/lib; do
    for name in cursor icccm image keysyms render-util util; do
        ln -sf "$PREFIX/lib/libxcb-$name".so.? "$qt"
    done
done
# conda's OpenSSL has a list of certificates of its own, which lacks those that an employer adds to the system's.
for list in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
    if [ -r "$list" ]; then
        ln -sf "$list" "$PREFIX/ssl/cert.pem"
        break
    fi
done
