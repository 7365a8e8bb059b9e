"""Prints the `Authorization` header that botocore gives a request to Bedrock. Nothing is sent.

Takes `{"url", "headers", "body", "region", "credentials"}` as its argument. The time is that of
`x-amz-date`, and botocore adds the session token itself.
"""

import json
import sys
from datetime import datetime
from unittest.mock import patch

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    request = AWSRequest("POST", given["url"], given["headers"], given["body"].encode())
    time = datetime.fromisoformat(given["headers"]["x-amz-date"])
    with patch("botocore.auth.get_current_datetime", return_value=time):
        SigV4Auth(Credentials(*given["credentials"]), "bedrock", given["region"]).add_auth(request)
    print(request.headers["Authorization"], end="")
