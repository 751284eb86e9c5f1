"""A service account on a real API server, with the chart's rights and no others."""

from tests.deploy import shipped

NAMESPACE = "monitoring"


def shipped_rbac():
    return [each for each in shipped.chart() if each["kind"] in ("ServiceAccount", "ClusterRole", "ClusterRoleBinding")]


class Account:
    """Lays out `folder` as the kubelet does for a pod. `flags` and `environment` point an exporter at it."""

    def __init__(self, api, folder, rbac):
        self.flags = ["--path.service-account", folder]
        self.environment = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(api.port)}
        self._manifest = shipped.only("ServiceAccount", rbac)
        self._api, self._folder = api, folder
        api.add_namespace(NAMESPACE)
        for each in rbac:
            api.create(each, NAMESPACE)
        folder.mkdir()
        (folder / "ca.crt").write_text(api.ca_file.read_text())
        (folder / "namespace").write_text(NAMESPACE)
        self._issue_token()

    def replace(self):
        """Makes the account anew, with a new token. Gives the old one, which that revokes."""
        old, name = self.token, self._manifest["metadata"]["name"]
        self._api.request("DELETE", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{name}")
        self._api.create(self._manifest, NAMESPACE)
        self._issue_token()
        return old

    def _issue_token(self):
        self.token = self._api.token_of(NAMESPACE, self._manifest["metadata"]["name"])
        (self._folder / "token").write_text(self.token)
