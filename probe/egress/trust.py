"""Sets the variables by which programs find the run's CA."""

from probe.root import layout

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    # These outrank a file of roots that the machine's own settings name.
    "PIP_CERT",
    "npm_config_cafile",
)
#: These programs add the file to the roots that they bring.
AUTHORITY_VARIABLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")
#: Holds the digest of the CA's public key, which Chromium takes as a flag.
DIGEST_VARIABLE = "PROBE_CA_SPKI"


def point_to(root: str, env: dict[str, str]) -> None:
    """Add the variables to an environment. What the plan has set stays in force."""
    folder = f"{root}/{layout.WIRES}"
    for name in BUNDLE_VARIABLES:
        env.setdefault(name, f"{folder}/{layout.BUNDLE}")
    for name in AUTHORITY_VARIABLES:
        env.setdefault(name, f"{folder}/{layout.AUTHORITY}")
    java = f'-Djavax.net.ssl.trustStore="{folder}/{layout.JAVA_STORE}"'
    env["JAVA_TOOL_OPTIONS"] = f"{java} {env.get('JAVA_TOOL_OPTIONS', '')}".rstrip()
