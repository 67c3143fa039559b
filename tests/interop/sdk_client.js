// Attaches the official TypeScript client to toolspan, makes the calls given as JSON, and prints their texts.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, calls] = process.argv.slice(2);
const client = new Client({ name: "interop", version: "1" });
await client.connect(new StdioClientTransport({ command, args: ["serve", "--transport", "stdio"] }));
const texts = [(await client.listTools()).tools.map((tool) => tool.name).join(" ")];
for (const [name, args] of JSON.parse(calls)) {
  const result = await client.callTool({ name, arguments: args });
  texts.push(result.content.map((block) => block.text).join("\n"));
}
await client.close();
console.log(JSON.stringify(texts));
