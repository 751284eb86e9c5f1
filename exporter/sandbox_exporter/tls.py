"""TLS for the connections that we open."""

import ssl


def verifying_context(ca_file: str | None = None) -> ssl.SSLContext:
    """Verifies the chain and the name, against that file or else the system's authorities."""
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 also refuses an authority with no keyUsage, as some clusters have. Go's clients accept those.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
