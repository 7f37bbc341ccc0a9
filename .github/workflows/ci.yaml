name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
        fetch-depth: 0 # The checks of compatibility build the released commit.
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
    - uses: actions/setup-python@v5
      with:
        python-version: "3.12"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    # Ubuntu restricts them, and the tests run inside one.
    - name: Allow unprivileged user namespaces
      run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
    - run: .ci/run
