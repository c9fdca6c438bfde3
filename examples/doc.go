// Package examples holds runnable programs in its folders, and the test that
// keeps the README's code in step with them. It has no API.
package examples
