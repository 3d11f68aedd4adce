"""An OpenID Connect provider, with the authorisation code flow and PKCE."""

import base64
import hashlib
import secrets
import time

from aiohttp import web
from joserfc import jwt
from joserfc.jwk import ECKey
from yarl import URL

from tests.fakes.platform import Server

CLIENT, SECRET = "hearth-client", "client-secret"


class FakeProvider(Server):
    """Whoever comes is signed in at once, with `claims` in their ID token and `profile` beside it."""

    def __init__(self):
        self.claims, self.profile = {"sub": "1"}, {}
        self.published = self.key = ECKey.generate_key("P-256", {"kid": "one"})
        self._codes = {}

    @property
    def settings(self):
        return {"oidc_issuer": self.url, "oidc_client_id": CLIENT, "oidc_client_secret": SECRET}

    def routes(self):
        return [
            web.get("/.well-known/openid-configuration", self._metadata),
            web.get("/keys", self._keys),
            web.get("/authorize", self._authorize),
            web.post("/token", self._token),
            web.get("/userinfo", self._userinfo),
        ]

    async def _metadata(self, _):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        paths |= {"userinfo_endpoint": "userinfo"}
        endpoints = {name: f"{self.url}/{path}" for name, path in paths.items()}
        return web.json_response({"issuer": self.url, "id_token_signing_alg_values_supported": ["ES256"], **endpoints})

    async def _keys(self, _):
        return web.json_response({"keys": [self.published.as_dict(private=False)]})

    async def _userinfo(self, request):
        assert request.headers["Authorization"] == "Bearer access"
        return web.json_response({"sub": self.claims["sub"], **self.profile})

    async def _authorize(self, request):
        self._codes[code := secrets.token_hex()] = asked = request.query
        raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"]))

    async def _token(self, request):
        form = await request.post()
        asked, digest = self._codes.pop(form["code"]), hashlib.sha256(form["code_verifier"].encode()).digest()
        assert request.headers["Authorization"] == f"Basic {base64.b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        assert asked["code_challenge"] == base64.urlsafe_b64encode(digest).decode().rstrip("=")
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT, "iat": now, "exp": now + 60, "nonce": asked["nonce"], **self.claims}
        signed = jwt.encode({"alg": "ES256", "kid": "one"}, claims, self.key)
        return web.json_response({"access_token": "access", "token_type": "Bearer", "id_token": signed})
