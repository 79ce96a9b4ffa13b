package wiring

// Sealed carries a value through a public type without showing it. The public
// type is defined as Sealed[T], and only this module can seal or open it.
type Sealed[T any] struct{ value T }

// Seal wraps a value.
func Seal[T any](value T) Sealed[T] { return Sealed[T]{value} }

// Open returns what a public type carries, or the zero T.
func Open[S ~struct{ value T }, T any](sealed S) T { return Sealed[T](sealed).value }

// Handle is embedded in the bus, so that this module's other packages can reach its app.
type Handle struct{ app *App }

// NewHandle returns the handle of an app.
func NewHandle(app *App) Handle { return Handle{app} }

func (h Handle) wired() *App { return h.app }

// Of returns a bus's app.
func Of(bus interface{ wired() *App }) *App { return bus.wired() }
