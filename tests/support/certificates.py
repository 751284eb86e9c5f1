"""Short-lived certificates for loopback, made by openssl."""

import subprocess

from tools.programs import program


def issue(folder, name, *, by=None, names="DNS:localhost,IP:127.0.0.1", key_usage=True):
    """Writes NAME.crt and NAME.key in `folder`. Without `by`, the name of its issuer, it is an authority."""
    command = [program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={name}"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if by:
        command += ["-CA", f"{by}.crt", "-CAkey", f"{by}.key"]
        command += ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=critical,CA:FALSE"]
    elif key_usage:
        command += ["-addext", "keyUsage=critical,keyCertSign"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.crt", folder / f"{name}.key"
