#!/bin/sh
# Fetches GitHub's published API schemas, which the tests hold their stand-in server to.
set -eu
cd "$(dirname "$0")/.."

sh scripts/system-tools.sh npm
echo "Fetching GitHub's API schemas from npm into .tools/github"
mkdir -p .tools/github
cd .tools/github

# One file of each package: the whole of the first is 400 MB.
unpack() {
    archive=$(npm pack --silent "$1")
    tar -xzOf "$archive" "package/$2" >"$(basename "$2")"
    rm "$archive"
}
unpack @octokit/openapi@24.0.0 generated/api.github.com.json
unpack @octokit/graphql-schema@16.0.0 schema.graphql
