#!/usr/bin/env bash
# Install the programs that the tests run, where they are missing.
# Debian's packages need root. conda-forge's go into the virtual environment, which is $1.
# With "postgresql" as $2, all else is left out.
set -euo pipefail
venv=${1:-.venv}

has() { command -v "$1" >/dev/null; }

from_conda_forge() {
    micromamba create --quiet --yes --prefix "$(cd "$venv" && pwd)/$1" \
        --override-channels --channel conda-forge "$1"
}

# install NAME: the package has this name in both collections.
install() {
    echo "Installing $1 for the tests." >&2
    if [ "$(id -u)" = 0 ] && has apt-get; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$1"
    elif has micromamba; then
        from_conda_forge "$1"
    else
        echo "The tests need $1. Install it with your package manager, or install micromamba." >&2
        exit 1
    fi
}

install_pgbouncer() {
    if [ "$(id -u)" != 0 ] || ! has apt-get; then # conda-forge has none.
        echo "The tests need PgBouncer. Install it with your package manager." >&2
        exit 1
    fi
    install pgbouncer
}

has initdb || compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null ||
    [ -x "$venv/postgresql/bin/initdb" ] || install postgresql
[ "${2:-}" != postgresql ] || exit 0

has pgbouncer || [ -x /usr/sbin/pgbouncer ] || install_pgbouncer

# One test needs a disk that ignores letter case. It is skipped where none can be mounted.
if [ "$(id -u)" = 0 ] && has apt-get && [ -w /dev/fuse ] && ! has mount.exfat-fuse; then
    install exfatprogs
    install exfat-fuse
fi

# Without npm, the test of the manual's TypeScript is skipped.
if has npm && [ ! -d "$venv/typescript/node_modules/ai" ]; then
    npm install --silent --prefix "$venv/typescript" --ignore-scripts --no-audit --no-fund \
        --no-update-notifier typescript@5.9 openapi-typescript@7.13 openapi-fetch@0.17 @types/node@20 \
        ai@7.1 @ai-sdk/openai-compatible@3.0 zod@4 @types/json-schema@7
fi

# Likewise the test that formats what `sync` writes.
if has npm && [ ! -d "$venv/prettier/node_modules/prettier" ]; then
    npm install --silent --prefix "$venv/prettier" --ignore-scripts --no-audit --no-fund \
        --no-update-notifier prettier@3
fi

# Debian has no actionlint. Without it, the one test that checks the manual's workflow is skipped.
if has micromamba && ! has actionlint && [ ! -x "$venv/actionlint/bin/actionlint" ]; then
    from_conda_forge actionlint
fi

# Likewise the check of the page's accessibility.
if has npm && [ ! -d "$venv/axe/node_modules/axe-core" ]; then
    npm install --silent --prefix "$venv/axe" --ignore-scripts --no-audit --no-fund \
        --no-update-notifier axe-core@4.14
fi

has nginx || [ -x /usr/sbin/nginx ] || [ -x "$venv/nginx/bin/nginx" ] || install nginx

# Debian has no geckodriver. Without it or Firefox, the Back button is tested in Chromium alone.
if has micromamba && ! has geckodriver && [ ! -x "$venv/geckodriver/bin/geckodriver" ]; then
    from_conda_forge geckodriver
fi
if [ "$(id -u)" = 0 ] && has apt-get; then
    has firefox || has firefox-esr || install firefox-esr
    has chromedriver || install chromium-driver
fi

if ! has chromium && ! has chromium-browser && ! has google-chrome; then
    if [ "$(id -u)" = 0 ] && has apt-get; then
        install chromium
    else # conda-forge has no Chromium.
        "$venv/bin/playwright" install chromium
    fi
fi
