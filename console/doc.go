// Package console is a web page on which an operator finds a stuck event, reads
// its error and frees its key. It needs only the database, not the application's code.
//
// # In an application
//
// [New] returns an [net/http.Handler]. It reads only the query of an address, and
// all its links are relative, so it works under any path, with or without
// [net/http.StripPrefix], and behind a proxy that rewrites paths.
//
// It has no accounts of its own. It serves nothing until [Config.MayRead] says who
// may see it, and changes nothing until [Config.MayAct] says who may. Readers see
// payloads, keys and errors.
//
// # On an operator's machine
//
// [ServeLocal] serves it on loopback, at an address that holds a secret.
//
// # What it guards against
//
// It refuses posts from other origins, and requests for a host that is not in
// [Config.Hosts]. Its pages run no script, and can't be framed or cached. Stored
// text is shown as text, with escapes for the characters that can't be seen.
package console
