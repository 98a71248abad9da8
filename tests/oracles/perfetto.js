// Runs Perfetto's trace processor, built as WebAssembly, between standard input and output.
// Usage: node perfetto.js ENGINE_FOLDER
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));
const worker = { console, URL, TextDecoder, TextEncoder, performance, crypto, setTimeout, Uint8Array };
worker.self = worker;
worker.location = { href: "file:///" };
worker.WorkerGlobalScope = class {};
worker.XMLHttpRequest = class {
  open(method, name) {
    this.name = name;
  }
  send() {
    this.response = read(this.name);
  }
};
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

const port = { postMessage: (bytes) => process.stdout.write(Buffer.from(bytes)) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: fs.readFileSync(0) }));
