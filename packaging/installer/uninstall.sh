#!/bin/sh
# Removes this installation and its menu entry. Your runs, models and settings are elsewhere, and stay.
set -eu
prefix=$(cd "$(dirname "$0")" && pwd)
exec "$prefix/_conda" constructor uninstall --prefix "$prefix"
