"""Drives moto's SQS, and plays a managed Prometheus whose signatures botocore checks."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit
from urllib.request import Request, urlopen

import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.client import BaseClient
from botocore.credentials import Credentials

MOTO = "http://127.0.0.1:5000"
REGION = "eu-west-1"
SECRET = "the-tests-own"
ISSUED = {"AccessKeyId": "ISSUED", "SecretAccessKey": SECRET, "Expiration": "2099-01-01T00:00:00Z"}


def client(service: str, key_id: str = "setup", secret: str = "setup") -> BaseClient:
    keys = {"aws_access_key_id": key_id, "aws_secret_access_key": secret}
    return boto3.client(service, REGION, endpoint_url=MOTO, **keys)


def make_user() -> None:
    iam = client("iam")
    iam.create_user(UserName="tests")
    allowed = {"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed]})
    iam.put_user_policy(UserName="tests", PolicyName="sqs", PolicyDocument=policy)
    key = iam.create_access_key(UserName="tests")["AccessKey"]
    # From here on, moto checks every signature.
    urlopen(Request(f"{MOTO}/moto-api/reset-auth", b"0", {"Content-Type": "text/plain"}))
    print(key["AccessKeyId"], key["SecretAccessKey"])


def fill(*keys: str) -> None:
    """Leaves 10 messages visible, 5 in flight and 10 delayed."""
    sqs = client("sqs", *keys)
    url = sqs.create_queue(QueueName="jobs")["QueueUrl"]
    for number in range(25):
        sqs.send_message(QueueUrl=url, MessageBody="m", DelaySeconds=0 if number < 15 else 900)
    sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=5, VisibilityTimeout=900)


def purge(*keys: str) -> None:
    sqs = client("sqs", *keys)
    sqs.purge_queue(QueueUrl=sqs.get_queue_url(QueueName="jobs")["QueueUrl"])


class Aws(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/pod-identity" and self.headers["authorization"] == "the-pods-token":
            self.answer(json.dumps({**ISSUED, "Token": "session"}))
        elif "WebIdentityToken=the-pods-token" in self.path + body.decode():
            keys = {**ISSUED, "SessionToken": "session"}
            xml = "".join(f"<{key}>{value}</{key}>" for key, value in keys.items())
            action = "AssumeRoleWithWebIdentity"
            for tag in ["Credentials", f"{action}Result", f"{action}Response"]:
                xml = f"<{tag}>{xml}</{tag}>"
            self.answer(xml)
        elif self.is_signed(body):
            data = {"resultType": "scalar", "result": [0, "7"]}
            self.answer(json.dumps({"status": "success", "data": data}))
        else:
            self.send_error(403)

    do_POST = do_GET

    def is_signed(self, body: bytes) -> bool:
        fields = self.headers["authorization"].split(" ", 1)[1].split(",")
        fields = dict(field.strip().split("=") for field in fields)
        if fields["Credential"].startswith("ISSUED") != ("x-amz-security-token" in self.headers):
            return False
        headers = {name: self.headers[name] for name in fields["SignedHeaders"].split(";")}
        url = urlsplit(self.path)
        address = f"http://{self.headers['host']}{url.path}"
        request = AWSRequest(self.command, address, headers, body, dict(parse_qsl(url.query)))
        request.context["timestamp"] = self.headers["x-amz-date"]
        auth = SigV4Auth(Credentials("", SECRET), "aps", REGION)
        text = auth.string_to_sign(request, auth.canonical_request(request))
        is_whole = auth.payload(request) == self.headers["x-amz-content-sha256"]
        return is_whole and auth.signature(text, request) == fields["Signature"]

    def answer(self, text: str) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())


def serve() -> None:
    HTTPServer(("127.0.0.1", 5001), Aws).serve_forever()


{"user": make_user, "fill": fill, "purge": purge, "serve": serve}[sys.argv[1]](*sys.argv[2:])
