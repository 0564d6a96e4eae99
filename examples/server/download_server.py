"""Serves one file on a free loopback port, which it prints."""

import shutil
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer


class Download(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with open(sys.argv[1], "rb") as file:
            shutil.copyfileobj(file, self.wfile, 16_384)


if __name__ == "__main__":
    with TCPServer(("127.0.0.1", 0), Download) as server:
        print(server.server_address[1], flush=True)
        server.serve_forever()
