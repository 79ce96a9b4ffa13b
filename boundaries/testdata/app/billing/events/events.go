// Package events is public.
package events
