// The answers of the instance's routes, as far as the console reads them. /openapi.json has them in full.

/**
 * @typedef {{ name: string, kind: string, operation: string, key_format: string, value_format: string,
 *   window: string | null, emit: string | null, ports: string[], to: string[] }} Node
 * @typedef {{ from: string, to: string, port: string | null, lookup: boolean }} Link
 * @typedef {{ deployment: number, nodes: Node[], links: Link[] }} Topology
 *
 * @typedef {{ records: number, dropped: Record<string, number> }} Counts
 * @typedef {{ severity: string, code: string, message: string, node: string | null }} Finding
 * @typedef {{ application: string, state: string, findings: Finding[], deployment: number | null, lag: number | null,
 *   rates: Record<string, Counts> | null, age_ms: number }} Health
 * @typedef {{ at: number, lag: number | null, read: number | null, written: number | null,
 *   dropped: Record<string, number> | null, commit_ms: number | null }} Point
 * @typedef {{ at: number, kind: string, message: string }} Happening
 * @typedef {{ now: number, from: number | null, points: Point[], events: Happening[] }} History
 *
 * @typedef {{ instance: string, host: string | null, state: string, error: string | null, version: string | null,
 *   zone: string | null, active: number[], standbys: number[], deployment: { number: number } | null }} Instance
 * @typedef {{ task: number, phase: string, instance: string | null, lag: number | null, error: string | null,
 *   restore: { source: string, done: number, total: number } | null, standbys: { instance: string }[] }} Task
 * @typedef {{ task: number, from: string, to: string, reason: string, phase: string, restore: Task["restore"] }} Move
 * @typedef {{ store: string, closed_before: number | null, held_by: number }} Windows
 * @typedef {{ instances: Instance[], tasks: Task[], moves: Move[], windows: Windows[],
 *   nodes: Record<string, Counts> }} Status
 *
 * @typedef {{ time: string, command: string, author?: string | null, message?: string | null }} Order
 * @typedef {Order & { number: number, state: string, to?: number, rebuilt?: string[],
 *   components: Record<string, string> }} Deployment
 * @typedef {Order & { deployment: number, records?: { node: string, partition: number, offset: number }[],
 *   letters?: Record<string, number>, store?: string | null }} Intervention
 * @typedef {{ deployments: Deployment[], interventions: Intervention[] }} Listing
 * @typedef {{ path: string, before: string | null, after: string | null }} Change
 * @typedef {{ pipeline: string, definitions: Record<string, string>, compared_with: number | null,
 *   changes: Change[] }} Shipped
 *
 * @typedef {{ name: string, kind: string, key_format: string }} Store
 */

/**
 * A row or a tapped record. Its key and value are JSON text, as stored.
 * @typedef {{ key?: string, key_text?: string, key_base64?: string, value?: string, value_text?: string,
 *   value_base64?: string, timestamp?: number, partition?: number | null }} Cells
 * @typedef {Cells & { start?: number, end?: number, deleted?: boolean }} Row
 * @typedef {Cells & { event: string, summary: string, reason?: string, hidden?: boolean, cut?: boolean,
 *   source?: { topic: string, partition: number, offset: number } }} TapEvent
 */

/**
 * What the address names: `#PAGE/NAME?QUERY`.
 * @typedef {{ page: string, name: string, query: URLSearchParams }} Address
 * @typedef {{ element: Element, refresh?: (health: Health | undefined) => unknown }} Page
 * @typedef {(address: Address, leaving: AbortSignal) => Promise<Page>} PageMaker
 */

export {};
